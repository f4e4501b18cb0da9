/* The queries behind jitcache. Each call is one transaction, so what a purge reports is exactly
 * what it removed. */
#include "catalog.h"

#include "connection.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct request {
    const catalog_selector *selector;
    catalog *picked;
} request;

store *catalog_open(const char *directory) {
    store *cache = store_open(directory);
    if (cache)
        cache->reading = cache->writing = (store_patience){.milliseconds = 3000};
    return cache;
}

const char *catalog_path(const store *cache) {
    return cache->path;
}

store_status catalog_check_writable(store *cache) {
    char nearest[STORE_PATH_SIZE];
    struct stat file;
    snprintf(nearest, sizeof nearest, "%s", cache->directory);
    if (stat(nearest, &file) == 0)
        STORE_TRY(store_check_directory(cache));
    const char *path = nearest;
    while (access(path, F_OK) != 0 && errno == ENOENT && strlen(path) > 1)
        path = dirname(nearest);
    if (access(path, W_OK | X_OK) != 0 ||
        (access(path = cache->path, W_OK) != 0 && errno != ENOENT))
        return store_fail(cache, STORE_READ_ONLY, path, "%s", strerror(errno));
    return STORE_OK;
}

static store_status fail_memory(store *cache) {
    return store_fail(cache, STORE_FAILED, cache->path, "out of memory");
}

/* Damage can make any field NULL. */
static char *copy_text(sqlite3_stmt *query, int column) {
    const char *text = (const char *)sqlite3_column_text(query, column);
    return strdup(text ? text : "");
}

static bool append_entry(sqlite3_stmt *query, catalog *picked) {
    if (picked->count == picked->capacity) {
        size_t capacity = picked->capacity * 2 + 16;
        catalog_entry *entries = realloc(picked->entries, capacity * sizeof *entries);
        if (!entries)
            return false;
        picked->entries = entries;
        picked->capacity = capacity;
    }
    catalog_entry *entry = &picked->entries[picked->count++];
    *entry = (catalog_entry){
        .id = sqlite3_column_int64(query, 0),
        .size = sqlite3_column_int64(query, 1),
        .hash = copy_text(query, 2),
        .tier = copy_text(query, 3),
        .compiler = copy_text(query, 4),
        .options = copy_text(query, 5),
        .target = copy_text(query, 6),
        .build = copy_text(query, 7),
        .uses = sqlite3_column_int64(query, 8),
        .run_nanoseconds = sqlite3_column_int64(query, 9),
        .created = sqlite3_column_double(query, 10),
        .last_used = sqlite3_column_double(query, 11),
    };
    return entry->hash && entry->tier && entry->compiler && entry->options && entry->target &&
           entry->build;
}

static store_status pick_rows(store *cache, void *context) {
    const catalog_selector *selector = ((request *)context)->selector;
    catalog *picked = ((request *)context)->picked;
    STORE_TRY(store_query_integer(cache, "SELECT count(*) FROM kernels", &picked->total_rows));
    STORE_TRY(store_total_size(cache, &picked->total_size));
    sqlite3_stmt *query;
    STORE_TRY(store_prepare(
        cache,
        "SELECT id, " STORE_ROW_SIZE ", lower(hex(hash)), tier, compiler, options, target, build, "
        "uses, run_nanoseconds, created, last_used FROM kernels "
        "WHERE (?1 IS NULL OR substr(hex(hash), 1, length(?1)) = upper(?1)) "
        "AND (?2 IS NULL OR tier = ?2) AND (?6 IS NULL OR build = ?6) "
        "AND (?3 IS NULL OR last_used < ?3) "
        "AND (?4 IS NULL OR size > ?4) "
        "AND (NOT ?5 OR NOT EXISTS (SELECT 1 FROM contents "
        "WHERE contents.id = kernels.id AND " STORE_ROW_IS_INTACT ")) ORDER BY last_used, id",
        &query));
    sqlite3_bind_text(query, 1, selector->prefix, -1, SQLITE_STATIC);
    sqlite3_bind_text(query, 2, selector->tier, -1, SQLITE_STATIC);
    if (selector->older_than >= 0)
        sqlite3_bind_double(query, 3, store_now() - (double)selector->older_than);
    if (selector->larger_than >= 0)
        sqlite3_bind_int64(query, 4, selector->larger_than);
    sqlite3_bind_int(query, 5, selector->damaged);
    sqlite3_bind_text(query, 6, selector->build, -1, SQLITE_STATIC);

    bool copied = true;
    int64_t remaining = picked->total_size;
    while (copied && (selector->max_size < 0 || remaining > selector->max_size) &&
           sqlite3_step(query) == SQLITE_ROW) {
        remaining -= sqlite3_column_int64(query, 1);
        copied = append_entry(query, picked);
    }
    STORE_TRY(store_finish(cache, query));
    return copied ? STORE_OK : fail_memory(cache);
}

store_status catalog_list(store *cache, const catalog_selector *selector, catalog *picked) {
    return store_transact(cache, STORE_READ, pick_rows, &(request){selector, picked});
}

static store_status read_contents(store *cache, catalog_entry *entry) {
    sqlite3_stmt *query;
    STORE_TRY(store_prepare(cache,
                            "SELECT key, source, length(code), " STORE_ROW_IS_INTACT
                            ", tuning FROM kernels LEFT JOIN contents USING (id) WHERE id = ?1",
                            &query));
    sqlite3_bind_int64(query, 1, entry->id);
    if (sqlite3_step(query) != SQLITE_ROW) {
        STORE_TRY(store_finish(cache, query));
        return store_fail(cache, STORE_DAMAGED, cache->path, "an index lists a row that is gone");
    }
    entry->key = copy_text(query, 0);
    entry->source = copy_text(query, 1);
    entry->code_size = sqlite3_column_int64(query, 2);
    entry->intact = sqlite3_column_int(query, 3);
    entry->tuning = copy_text(query, 4);
    STORE_TRY(store_finish(cache, query));
    return entry->key && entry->source && entry->tuning ? STORE_OK : fail_memory(cache);
}

static store_status pick_rows_and_contents(store *cache, void *context) {
    catalog *picked = ((request *)context)->picked;
    STORE_TRY(pick_rows(cache, context));
    if (catalog_is_one_kernel(picked))
        for (size_t i = 0; i < picked->count; i++)
            STORE_TRY(read_contents(cache, &picked->entries[i]));
    return STORE_OK;
}

store_status catalog_show(store *cache, const catalog_selector *selector, catalog *picked) {
    return store_transact(cache, STORE_READ, pick_rows_and_contents, &(request){selector, picked});
}

typedef struct tour {
    request asked;
    catalog_visitor visit;
    void *context;
} tour;

static store_status visit_row(store *cache, const catalog_entry *entry, const tour *guide) {
    sqlite3_stmt *query;
    STORE_TRY(store_prepare(cache,
                            "SELECT hash, key, ifnull(source, ''), ifnull(tuning, ''), code "
                            "FROM kernels JOIN contents USING (id) "
                            "WHERE id = ?1 AND " STORE_ROW_IS_INTACT,
                            &query));
    sqlite3_bind_int64(query, 1, entry->id);
    if (sqlite3_step(query) != SQLITE_ROW || sqlite3_column_bytes(query, 0) != STORE_HASH_SIZE) {
        STORE_TRY(store_finish(cache, query));
        return store_fail(cache, STORE_DAMAGED, cache->path,
                          "the checksum of row %.12s fails ('jitcache purge --damaged' removes it)",
                          entry->hash);
    }
    const void *hash = sqlite3_column_blob(query, 0);
    store_row row = {
        .identity = {.tier = entry->tier,
                     .compiler = entry->compiler,
                     .options = entry->options,
                     .target = entry->target},
        .build = entry->build,
        .key = (const char *)sqlite3_column_text(query, 1),
        .source = (const char *)sqlite3_column_text(query, 2),
        .tuning = (const char *)sqlite3_column_text(query, 3),
        .code = sqlite3_column_blob(query, 4),
    };
    row.code_size = (size_t)sqlite3_column_bytes(query, 4);
    bool whole = hash && row.key && row.source && row.tuning && (row.code || row.code_size == 0);
    if (whole) {
        memcpy(row.identity.hash.bytes, hash, STORE_HASH_SIZE);
        guide->visit(guide->context, &row);
    }
    STORE_TRY(store_finish(cache, query));
    return whole ? STORE_OK : fail_memory(cache);
}

static store_status visit_rows(store *cache, void *context) {
    tour *guide = context;
    STORE_TRY(pick_rows(cache, &guide->asked));
    for (size_t i = 0; i < guide->asked.picked->count; i++)
        STORE_TRY(visit_row(cache, &guide->asked.picked->entries[i], guide));
    return STORE_OK;
}

store_status catalog_visit(store *cache, const catalog_selector *selector, catalog *picked,
                           catalog_visitor visit, void *context) {
    return store_transact(cache, STORE_READ, visit_rows,
                          &(tour){{selector, picked}, visit, context});
}

static store_status check_database(store *cache) {
    sqlite3_stmt *check;
    STORE_TRY(store_prepare(cache, "PRAGMA integrity_check(1)", &check));
    const char *verdict =
        sqlite3_step(check) == SQLITE_ROW ? (const char *)sqlite3_column_text(check, 0) : NULL;
    store_status status = STORE_OK;
    if (verdict && strcmp(verdict, "ok") != 0) {
        /* The finding comes after a line that names the database. */
        const char *line_end = strrchr(verdict, '\n');
        status =
            store_fail(cache, STORE_DAMAGED, cache->path, "%s", line_end ? line_end + 1 : verdict);
    }
    STORE_TRY(store_finish(cache, check));
    return status;
}

static store_status verify_rows(store *cache, void *context) {
    STORE_TRY(pick_rows(cache, context));
    return check_database(cache);
}

store_status catalog_verify(store *cache, catalog *damaged) {
    catalog_selector selector = CATALOG_EVERYTHING;
    selector.damaged = true;
    return store_transact(cache, STORE_READ, verify_rows, &(request){&selector, damaged});
}

static bool selects_everything(const catalog_selector *selector) {
    return !selector->prefix && !selector->tier && !selector->build && selector->older_than < 0 &&
           selector->larger_than < 0 && !selector->damaged && selector->max_size < 0;
}

static store_status remove_rows(store *cache, void *context) {
    const request *asked = context;
    STORE_TRY(pick_rows(cache, context));
    if (selects_everything(asked->selector)) {
        STORE_TRY(store_execute(cache, "DELETE FROM contents; DELETE FROM kernels"));
        return check_database(cache);
    }
    for (size_t i = 0; i < asked->picked->count; i++)
        STORE_TRY(store_delete_row(cache, asked->picked->entries[i].id));
    return STORE_OK;
}

store_status catalog_purge(store *cache, const catalog_selector *selector, catalog *removed) {
    request asked = {selector, removed};
    store_status status = store_transact(cache, STORE_UPDATE, remove_rows, &asked);
    /* A full disk is the likeliest reason to purge, and has no room for the journal. */
    if (status == STORE_FAILED && cache->disk_was_full) {
        catalog_free(removed);
        cache->journal_in_memory = true;
        status = store_transact(cache, STORE_UPDATE, remove_rows, &asked);
    }
    if (status != STORE_DAMAGED || !selects_everything(selector))
        return status;
    catalog_free(removed);
    removed->reset = true;
    return store_reset(cache);
}

bool catalog_is_one_kernel(const catalog *picked) {
    for (size_t i = 1; i < picked->count; i++)
        if (strcmp(picked->entries[i].hash, picked->entries[0].hash) != 0)
            return false;
    return picked->count > 0;
}

int64_t catalog_size(const catalog *picked) {
    int64_t size = 0;
    for (size_t i = 0; i < picked->count; i++)
        size += picked->entries[i].size;
    return size;
}

void catalog_free(catalog *picked) {
    for (size_t i = 0; i < picked->count; i++) {
        const catalog_entry *entry = &picked->entries[i];
        char *texts[] = {entry->hash,  entry->tier, entry->compiler, entry->options, entry->target,
                         entry->build, entry->key,  entry->source,   entry->tuning};
        for (size_t text = 0; text < sizeof texts / sizeof *texts; text++)
            free(texts[text]);
    }
    free(picked->entries);
    *picked = (catalog){0};
}
