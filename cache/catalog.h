/* The store as jitcache sees it: rows picked by selectors, to describe, check or remove.
 *
 * Rows are copied out, so no lock is held while a report waits on a pager or a pipe. */
#ifndef JF_CACHE_CATALOG_H
#define JF_CACHE_CATALOG_H

#include "store.h"

/* A row is picked if it meets every condition that is set. A negative number is not set. */
typedef struct catalog_selector {
    const char *prefix; /* of the hash, in hex digits of either case */
    const char *tier, *build;
    int64_t older_than;  /* seconds since the last use */
    int64_t larger_than; /* bytes */
    bool damaged;
    /* Of the rows that meet the rest, only as many of the least recently used as must go for the
     * whole cache to fit in this many bytes. */
    int64_t max_size;
} catalog_selector;

#define CATALOG_EVERYTHING ((catalog_selector){.older_than = -1, .larger_than = -1, .max_size = -1})

typedef struct catalog_entry {
    int64_t id;
    char *hash; /* in lower-case hex */
    char *tier, *compiler, *options, *target, *build;
    int64_t size, uses, run_nanoseconds;
    double created, last_used; /* seconds since 1970 */

    /* Filled in by catalog_show() alone. */
    char *key, *source, *tuning;
    int64_t code_size;
    bool intact;
} catalog_entry;

/* Start from {0}. After any call, even one that failed, release it with catalog_free(). */
typedef struct catalog {
    catalog_entry *entries; /* least recently used first */
    size_t count, capacity;
    int64_t total_rows, total_size; /* of the whole cache, before any purge */
    bool reset; /* a purge emptied a damaged file whose rows it could not list */
} catalog;

/* Opens a store that waits for locks as long as a person would. NULL means no memory. */
store *catalog_open(const char *directory);

const char *catalog_path(const store *cache);

/* Whether a kernel could be stored, as far as can be told without creating anything. */
store_status catalog_check_writable(store *cache);

store_status catalog_list(store *cache, const catalog_selector *selector, catalog *picked);

/* Like catalog_list(), and gives the contents too if all the rows have one hash. */
store_status catalog_show(store *cache, const catalog_selector *selector, catalog *picked);

/* Like catalog_list(), and passes each row, whole but for its counts, to `visit`, under a read
 * lock. A row whose checksum fails ends it with STORE_DAMAGED. */
typedef void (*catalog_visitor)(void *context, const store_row *row);
store_status catalog_visit(store *cache, const catalog_selector *selector, catalog *picked,
                           catalog_visitor visit, void *context);

/* Picks the rows whose checksum fails. STORE_DAMAGED means that the database itself is unsound. */
store_status catalog_verify(store *cache, catalog *damaged);

/* Removes the rows that it picks. With CATALOG_EVERYTHING it also repairs a damaged file. */
store_status catalog_purge(store *cache, const catalog_selector *selector, catalog *removed);

/* Whether there are entries, all of one kernel. */
bool catalog_is_one_kernel(const catalog *picked);

int64_t catalog_size(const catalog *picked);

void catalog_free(catalog *picked);

#endif
