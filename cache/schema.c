/* The file format: its tables, its version and the checksum of a row. docs/cache.md describes it.
 */
#include "connection.h"

#include <inttypes.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    APPLICATION_ID = 0x4a465553 /* "JFUS" */
};

/* Step N takes a file from version N to N + 1, and a blank file takes every step. To change the
 * format, add a step and raise STORE_FORMAT_VERSION. A released step is never edited. */
static const char *const migrations[] = {
    /* SQLite rewrites a whole record to change one field, so the counts, which change on every
     * run, are kept apart from the bulk. */
    "CREATE TABLE kernels ("
    "id INTEGER PRIMARY KEY, hash BLOB, tier TEXT, compiler TEXT, options TEXT, target TEXT, "
    "build TEXT, size INTEGER, uses INTEGER, run_nanoseconds INTEGER, created REAL, "
    "last_used REAL, tuning TEXT, UNIQUE (hash, tier, compiler, options, target));"
    "CREATE INDEX kernels_by_last_use ON kernels (last_used);"
    "CREATE TABLE contents ("
    "id INTEGER PRIMARY KEY, checksum INTEGER, key TEXT, source TEXT, code BLOB);",
};

_Static_assert(sizeof migrations / sizeof *migrations == STORE_FORMAT_VERSION,
               "each version has one step");

/* Each field's hash seeds the next, so bytes that move between fields change the result. */
static void row_checksum(sqlite3_context *context, int count, sqlite3_value **fields) {
    XXH64_hash_t checksum = 0;
    for (int i = 0; i < count; i++) {
        const void *bytes = sqlite3_value_blob(fields[i]);
        size_t size = bytes ? (size_t)sqlite3_value_bytes(fields[i]) : 0;
        checksum = XXH3_64bits_withSeed(bytes ? bytes : "", size, checksum);
    }
    sqlite3_result_int64(context, (sqlite3_int64)checksum);
}

int store_define_checksum(sqlite3 *database) {
    return sqlite3_create_function(database, "row_checksum", -1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                   NULL, row_checksum, NULL, NULL);
}

/* The two pragmas read the file's header alone. A later version's schema may be one that this
 * SQLite cannot parse, and must not be taken for damage. */
store_status store_read_version(store *cache, int *version) {
    int64_t application = 0, stored = 0, tables = 0;
    STORE_TRY(store_query_integer(cache, "PRAGMA application_id", &application));
    STORE_TRY(store_query_integer(cache, "PRAGMA user_version", &stored));
    if (application == APPLICATION_ID) {
        if (stored > STORE_FORMAT_VERSION)
            return store_fail(cache, STORE_NEWER, cache->path,
                              "a newer jitfuse wrote it (format %" PRId64 "; this one reads %d)",
                              stored, STORE_FORMAT_VERSION);
        if (stored < 1)
            return store_fail(cache, STORE_DAMAGED, cache->path, "its format version is invalid");
        *version = (int)stored;
        return STORE_OK;
    }
    if (application == 0 && stored == 0)
        STORE_TRY(store_query_integer(cache, "SELECT count(*) FROM sqlite_master", &tables));
    if (application != 0 || stored != 0 || tables != 0)
        return store_fail(cache, STORE_NEWER, cache->path, "it is another program's database");
    *version = 0;
    return STORE_OK;
}

store_status store_migrate(store *cache, int version) {
    for (int step = version; step < STORE_FORMAT_VERSION; step++)
        STORE_TRY(store_execute(cache, migrations[step]));
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             APPLICATION_ID, STORE_FORMAT_VERSION);
    return store_execute(cache, stamp);
}
