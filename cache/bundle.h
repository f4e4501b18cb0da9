/* A bundle: rows of one build as bytes, for another machine's cache. docs/cache.md has the layout.
 *
 * Nothing here touches a file or the store. */
#ifndef JF_CACHE_BUNDLE_H
#define JF_CACHE_BUNDLE_H

#include "store.h"

#include <stdio.h>

typedef enum bundle_status {
    BUNDLE_OK,
    BUNDLE_FOREIGN, /* it does not start as bundles do */
    BUNDLE_OTHER_VERSION,
    BUNDLE_DAMAGED,
    BUNDLE_NO_MEMORY,
} bundle_status;

/* It stays where it is from bundle_begin() to bundle_end(). */
typedef struct bundle_writer {
    FILE *stream;
    char *bytes; /* after bundle_end(), the bundle, for the caller to free */
    size_t size;
} bundle_writer;

/* False means no memory, from either, and leaves nothing to free. */
bool bundle_begin(bundle_writer *writer, const char *build);
bool bundle_end(bundle_writer *writer);

/* No text of the row is NULL. Its build and its counts are not written. */
void bundle_add(bundle_writer *writer, const store_row *row);

/* Texts and code point into the bytes that were read. The caller frees `rows`. */
typedef struct bundle_contents {
    const char *build;
    store_row *rows;
    size_t count;
} bundle_contents;

/* Whether a bundle of some version could start with these bytes. */
bool bundle_starts_with(const void *bytes, size_t size);

/* Takes any bytes. Gives every row or, if it fails, none. */
bundle_status bundle_read(const void *bytes, size_t size, bundle_contents *contents);

#endif
