/* Files that a released jitfuse wrote still open, whole. The arguments are a cache and a bundle. */
#include "bundle.h"
#include "catalog.h"
#include "fixture.h"
#include "released.h"

static snapshot released_cache, released_bundle;

static void load(const char *path, snapshot *loaded) {
    FILE *opened = fopen(path, "rb");
    CHECK(opened);
    if (opened) {
        loaded->size = fread(loaded->bytes, 1, sizeof loaded->bytes, opened);
        fclose(opened);
    }
}

static void check_found(store *cache, const store_row *wanted) {
    store_rows found;
    int matches = 0;
    CHECK(store_find(cache, wanted->identity.hash, wanted->key, &found) == STORE_OK);
    for (const store_row *row = found.rows; row != found.rows + found.count; row++)
        if (strcmp(row->identity.tier, wanted->identity.tier) == 0) {
            check_same_row(row, wanted);
            CHECK(row->uses == wanted->uses && row->run_nanoseconds == wanted->run_nanoseconds);
            matches++;
        }
    CHECK(matches == 1);
    store_rows_free(&found);
}

static void check_next_row(void *context, const store_row *row) {
    size_t *seen = context;
    const store_row *wanted = &released_rows[(*seen)++ % RELEASED_COUNT];
    check_same_row(row, wanted);
    CHECK_TEXT(row->source, wanted->source);
}

/* The put comes first, since it is a write that brings an older file up to date. */
static void the_cache_keeps_every_row(void) {
    fill(1);
    write_file(released_cache.bytes, released_cache.size);
    store *cache = store_open(directory);
    CHECK(put(cache, 7, "tcc") == STORE_OK && rows_of(cache, 7) == 1);
    for (size_t i = 0; i < RELEASED_COUNT; i++)
        check_found(cache, &released_rows[i]);

    catalog rows = {0};
    CHECK(catalog_verify(cache, &rows) == STORE_OK);
    CHECK(rows.count == 0 && rows.total_rows == RELEASED_COUNT + 1);
    catalog_free(&rows);

    catalog_selector selector = CATALOG_EVERYTHING;
    selector.build = RELEASED_BUILD;
    size_t seen = 0;
    CHECK(catalog_visit(cache, &selector, &rows, check_next_row, &seen) == STORE_OK);
    CHECK(seen == RELEASED_COUNT);
    catalog_free(&rows);
    store_close(cache);
}

static void the_bundle_gives_every_row(void) {
    bundle_contents contents;
    size_t seen = 0;
    CHECK(bundle_read(released_bundle.bytes, released_bundle.size, &contents) == BUNDLE_OK);
    for (size_t i = 0; i < contents.count; i++)
        check_next_row(&seen, &contents.rows[i]);
    CHECK(seen == RELEASED_COUNT);
    free(contents.rows);
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    load(arguments[1], &released_cache);
    load(arguments[2], &released_bundle);
    RUN_IN_SCRATCH(the_cache_keeps_every_row);
    RUN(the_bundle_gives_every_row);
    return finish();
}
