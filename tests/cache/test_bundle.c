/* The bundle reader, on every small change to a sound bundle. */
#include "bundle.h"
#include "fixture.h"
#include "released.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static bundle_writer sound;

/* Reads a copy of just that size, so that a sanitizer sees any step past its end. */
static bundle_status read_copy(const char *bytes, size_t size, bool reseal, size_t *count) {
    XXH128_canonical_t checksum;
    size_t total = size + (reseal ? sizeof checksum : 0);
    char *copy = malloc(total ? total : 1);
    memcpy(copy, bytes, size);
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(copy, size));
    memcpy(copy + size, &checksum, total - size);
    bundle_contents contents;
    bundle_status status = bundle_read(copy, total, &contents);
    CHECK(status == BUNDLE_OK || (!contents.rows && contents.count == 0));
    *count = contents.count;
    free(contents.rows);
    free(copy);
    return status;
}

static void rows_come_back(void) {
    bundle_contents contents;
    CHECK(bundle_read(sound.bytes, sound.size, &contents) == BUNDLE_OK);
    CHECK(contents.count == RELEASED_COUNT);
    for (size_t i = 0; i < contents.count && i < RELEASED_COUNT; i++) {
        check_same_row(&contents.rows[i], &released_rows[i]);
        CHECK_TEXT(contents.rows[i].source, released_rows[i].source);
        CHECK(contents.rows[i].uses == 0 && contents.rows[i].run_nanoseconds == 0);
    }
    free(contents.rows);
}

static void any_flipped_bit_is_refused(void) {
    const size_t version = strlen("jitfuse bundle ");
    size_t count;
    for (size_t bit = 0; bit < sound.size * 8; bit++) {
        size_t place = bit / 8;
        unsigned char *byte = (unsigned char *)&sound.bytes[place];
        *byte ^= 1U << bit % 8;
        CHECK(read_copy(sound.bytes, sound.size, false, &count) == (place < version ? BUNDLE_FOREIGN
                                                                    : place < version + 2
                                                                        ? BUNDLE_OTHER_VERSION
                                                                        : BUNDLE_DAMAGED));
        *byte ^= 1U << bit % 8;
    }
}

static void any_other_length_is_refused(void) {
    char *twice = malloc(sound.size * 2);
    memcpy(twice, sound.bytes, sound.size);
    memcpy(twice + sound.size, sound.bytes, sound.size);
    size_t count;
    for (size_t size = 0; size <= sound.size * 2; size++)
        CHECK(read_copy(twice, size, false, &count) ==
              (size == sound.size ? BUNDLE_OK : BUNDLE_DAMAGED));
    free(twice);
}

static void a_right_checksum_does_not_excuse_half_a_row(void) {
    size_t accepted = 0, count;
    for (size_t size = 0; size <= sound.size - sizeof(XXH128_canonical_t); size++)
        if (read_copy(sound.bytes, size, true, &count) == BUNDLE_OK)
            CHECK(count == accepted++);
    CHECK(accepted == RELEASED_COUNT + 1);
}

static void a_put_keeps_the_tuning_that_is_there(void) {
    store *cache = store_open(directory);
    store_row row = released_rows[2];
    const char *offered[] = {"", "first", "second", NULL},
               *kept[] = {"", "first", "first", "first"};
    for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
        store_rows found;
        row.tuning = offered[i];
        CHECK(store_put(cache, &row, 1) == STORE_OK);
        CHECK(store_find(cache, row.identity.hash, row.key, &found) == STORE_OK);
        CHECK(found.count == 1 && strcmp(found.rows[0].tuning, kept[i]) == 0);
        store_rows_free(&found);
    }
    store_close(cache);
}

int main(void) {
    CHECK(bundle_begin(&sound, RELEASED_BUILD));
    for (size_t i = 0; i < RELEASED_COUNT; i++)
        bundle_add(&sound, &released_rows[i]);
    CHECK(bundle_end(&sound));
    RUN(rows_come_back);
    RUN(any_flipped_bit_is_refused);
    RUN(any_other_length_is_refused);
    RUN(a_right_checksum_does_not_excuse_half_a_row);
    RUN_IN_SCRATCH(a_put_keeps_the_tuning_that_is_there);
    free(sound.bytes);
    return finish();
}
