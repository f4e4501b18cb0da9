/* The kernel store: compiled kernels in one SQLite file that many processes share.
 *
 * Nothing here prints, and no call waits long for another process. A failure is a status with a
 * line of text in store_error(); the handle stays usable, and the next call tries afresh.
 *
 * A handle is one connection, for one thread at a time. It holds no file lock between calls. */
#ifndef JF_CACHE_STORE_H
#define JF_CACHE_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STORE_FILE_NAME "kernels.sqlite"

enum {
    STORE_HASH_SIZE = 16,
    STORE_PATH_SIZE = 4096,
};

typedef struct store store;

typedef enum store_status {
    STORE_OK,
    STORE_BUSY,      /* another connection holds a lock; ordinary, and worth trying again later */
    STORE_READ_ONLY, /* the cache cannot be created or written; look-ups still work */
    STORE_DAMAGED,   /* the file is not a sound database; the next write replaces it */
    STORE_NEWER,     /* a later version of jitfuse, or another program, owns the file */
    STORE_UNSAFE,    /* another user could write the cache, so its code must not be run */
    STORE_FAILED,    /* anything else: a full disk, no memory, an I/O error */
} store_status;

/* XXH3-128 of the key text and the build's digest, most significant byte first, as
 * XXH128_canonicalFromHash() writes it. */
typedef struct store_hash {
    unsigned char bytes[STORE_HASH_SIZE];
} store_hash;

/* Names a row: one compiled form of a kernel. No text is NULL. */
typedef struct store_identity {
    store_hash hash;
    const char *tier;     /* "tcc", "native", "cuda" or "opencl" */
    const char *compiler; /* its name and version */
    const char *options;
    const char *target; /* what the code needs of the machine, such as "x86-64-avx512" */
} store_identity;

typedef struct store_row {
    store_identity identity;
    const char *key;    /* the jit_key */
    const char *build;  /* the build's digest, as text */
    const char *source; /* NULL in the result of a look-up, which has no need of it */
    const void *code;
    size_t code_size;
    int64_t uses;
    int64_t run_nanoseconds;
    const char *tuning; /* may be NULL in a put; no checksum covers it */
} store_row;

typedef struct store_rows {
    store_row *rows;
    size_t count;
} store_rows;

/* What to add to a row's counts. */
typedef struct store_usage {
    store_identity identity;
    int64_t uses;
    int64_t run_nanoseconds;
    const char *tuning; /* replaces the row's, unless it is NULL */
} store_usage;

typedef enum store_location {
    STORE_LOCATED,
    STORE_OFF,      /* the setting is "off" */
    STORE_NO_HOME,  /* no setting, and neither XDG_CACHE_HOME nor HOME is an absolute path */
    STORE_BAD_PATH, /* too long, or relative to a working directory that is gone */
} store_location;

/* Turns a JITFUSE_CACHE value into an absolute path, so that a later chdir does not move the cache.
 * NULL or "" means `jitfuse` in the XDG cache directory. Creates nothing. */
store_location store_locate(const char *setting, char directory[STORE_PATH_SIZE]);

/* Reads "1000", "64K", "512M", "1.5G" or "2TiB". Units are powers of 1024, in either case. */
bool store_parse_size(const char *text, int64_t *bytes);

/* Touches no file: each call connects if it has to, and only store_put() creates the cache.
 * NULL means no memory. */
store *store_open(const char *directory);

/* Accepts NULL. SQLite keeps mutexes and a table of file locks per process, so every handle must be
 * closed before a fork. */
void store_close(store *cache);

/* Why the latest call failed, naming the file. Valid until the next call. */
const char *store_error(const store *cache);

/* Finds the rows with this hash and key text whose checksum holds, newest first. Which tiers and
 * targets it can run is for the caller to say. No cache yet, or no such row, is STORE_OK with no
 * rows; a failure gives no rows either. The result outlives the handle. */
store_status store_find(store *cache, store_hash hash, const char *key, store_rows *found);

void store_rows_free(store_rows *found);

/* Adds the rows in one transaction, as created and used now. One that is there already is replaced,
 * but keeps any tuning that it has, and the counts of the two are summed. Creates the cache, or
 * replaces a damaged one. */
store_status store_put(store *cache, const store_row *rows, size_t count);

/* Adds to the rows' counts and marks them used now, in one transaction. Skips rows that are gone.
 */
store_status store_add_usage(store *cache, const store_usage *usages, size_t count);

/* Drops the least recently used rows until the sum of the rows' sizes (key, source and code) is at
 * most `limit` bytes, and shrinks the file. Cheap when the cache fits, so call it after any put. */
store_status store_evict(store *cache, int64_t limit);

#endif
