#include "bundle.h"

#include "format.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SIGNATURE "jitfuse bundle "
#define FIRST_LINE SIGNATURE "1\n"

static XXH128_canonical_t checksum_of(const void *bytes, size_t size) {
    XXH128_canonical_t checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(bytes, size));
    return checksum;
}

/* ---- Writing. The stream remembers a failure until it is closed. ---- */

static void write_text(bundle_writer *writer, const char *text) {
    fwrite(text, 1, strlen(text) + 1, writer->stream);
}

bool bundle_begin(bundle_writer *writer, const char *build) {
    *writer = (bundle_writer){0};
    writer->stream = open_text(&writer->bytes, &writer->size);
    if (!writer->stream)
        return false;
    fputs(FIRST_LINE, writer->stream);
    write_text(writer, build);
    return true;
}

void bundle_add(bundle_writer *writer, const store_row *row) {
    const store_identity *identity = &row->identity;
    const char *texts[] = {identity->tier, identity->compiler, identity->options, identity->target,
                           row->key,       row->source,        row->tuning};
    uint64_t code_size = htole64(row->code_size);
    fwrite(identity->hash.bytes, 1, STORE_HASH_SIZE, writer->stream);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        write_text(writer, texts[i]);
    fwrite(&code_size, 1, sizeof code_size, writer->stream);
    if (row->code_size > 0)
        fwrite(row->code, 1, row->code_size, writer->stream);
}

bool bundle_end(bundle_writer *writer) {
    fflush(writer->stream);
    XXH128_canonical_t checksum = checksum_of(writer->bytes, writer->size);
    fwrite(&checksum, 1, sizeof checksum, writer->stream);
    return close_text(writer->stream, &writer->bytes);
}

/* ---- Reading. Each step gives NULL if what it wants runs past the end. ---- */

typedef struct cursor {
    const char *next;
    size_t left;
} cursor;

static const char *take(cursor *place, uint64_t size) {
    if (size > place->left)
        return NULL;
    const char *start = place->next;
    place->next += size;
    place->left -= size;
    return start;
}

static const char *take_text(cursor *place) {
    return take(place, strnlen(place->next, place->left) + 1);
}

static bool take_copy(cursor *place, void *copy, size_t size) {
    const char *start = take(place, size);
    if (start)
        memcpy(copy, start, size);
    return start;
}

static bool take_row(cursor *place, store_row *row) {
    store_identity *identity = &row->identity;
    const char **texts[] = {&identity->tier,   &identity->compiler, &identity->options,
                            &identity->target, &row->key,           &row->source,
                            &row->tuning};
    if (!take_copy(place, identity->hash.bytes, STORE_HASH_SIZE))
        return false;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i] = take_text(place);
        if (!*texts[i])
            return false;
    }
    uint64_t code_size;
    if (!take_copy(place, &code_size, sizeof code_size))
        return false;
    row->code_size = le64toh(code_size);
    row->code = take(place, row->code_size);
    return row->code;
}

static bool agrees_with(const char *text, const void *bytes, size_t size) {
    return memcmp(bytes, text, size < strlen(text) ? size : strlen(text)) == 0;
}

bool bundle_starts_with(const void *bytes, size_t size) {
    return agrees_with(SIGNATURE, bytes, size);
}

bundle_status bundle_read(const void *bytes, size_t size, bundle_contents *contents) {
    *contents = (bundle_contents){0};
    if (!bundle_starts_with(bytes, size))
        return BUNDLE_FOREIGN;
    if (!agrees_with(FIRST_LINE, bytes, size))
        return BUNDLE_OTHER_VERSION;
    if (size < sizeof(XXH128_canonical_t))
        return BUNDLE_DAMAGED;
    cursor place = {bytes, size - sizeof(XXH128_canonical_t)};
    XXH128_canonical_t checksum = checksum_of(bytes, place.left);
    if (memcmp(&checksum, place.next + place.left, sizeof checksum) != 0)
        return BUNDLE_DAMAGED;

    const char *build = take(&place, strlen(FIRST_LINE)) ? take_text(&place) : NULL;
    if (!build)
        return BUNDLE_DAMAGED;
    size_t count = 0;
    for (cursor ahead = place; ahead.left > 0; count++)
        if (!take_row(&ahead, &(store_row){0}))
            return BUNDLE_DAMAGED;
    store_row *rows = calloc(count + 1, sizeof *rows);
    if (!rows)
        return BUNDLE_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        rows[i].build = build;
        take_row(&place, &rows[i]);
    }
    *contents = (bundle_contents){build, rows, count};
    return BUNDLE_OK;
}
