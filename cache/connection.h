/* The inside of a store handle, shared by the files of cache/. */
#ifndef JF_CACHE_CONNECTION_H
#define JF_CACHE_CONNECTION_H

#include "store.h"

#include <sqlite3.h>
#include <sys/stat.h>

/* How long one call waits for other connections' locks, in all. */
typedef struct store_patience {
    int milliseconds;
    /* Applies from a call that gave up until one that succeeds, so that a lock which is never
     * released costs one full wait and not one for each kernel. */
    int milliseconds_after_giving_up;
    bool gave_up;
} store_patience;

struct store {
    char *directory;
    char *path;
    sqlite3 *database;     /* NULL while not connected */
    struct stat connected; /* the file that `database` has open */
    store_patience reading, writing;
    int64_t deadline;   /* of the current call's waiting, in monotonic nanoseconds */
    bool locks_fail;    /* the file system has refused one, as some network ones do */
    bool disk_was_full; /* at the latest failure of an SQLite call */
    /* Lets rows be removed from a full disk, at the risk of damage if the process is killed. */
    bool journal_in_memory;
    char error[STORE_PATH_SIZE + 256];
};

typedef enum store_access {
    STORE_READ,
    STORE_UPDATE, /* write, if there is a cache */
    STORE_CREATE, /* write, making the cache if there is none */
} store_access;

/* Returns from the enclosing function if `call` fails. */
#define STORE_TRY(call)                                                                            \
    do {                                                                                           \
        store_status tried = (call);                                                               \
        if (tried != STORE_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

/* connection.c */

typedef store_status (*store_work)(store *cache, void *context);

/* Runs `work` in one transaction on a file of the current version, and commits if it succeeds.
 * Where there is no cache and `access` makes none, that is STORE_OK and `work` is not run. */
store_status store_transact(store *cache, store_access access, store_work work, void *context);

/* Empties the file in place, whatever it holds. */
store_status store_reset(store *cache);

/* Records "path: message" for store_error(), and returns `status`. */
store_status store_fail(store *cache, store_status status, const char *path, const char *format,
                        ...) __attribute__((format(printf, 4, 5)));

/* Turns the result of the latest SQLite call into a status. SQLITE_ROW and SQLITE_DONE succeed. */
store_status store_check(store *cache, int result);

store_status store_execute(store *cache, const char *sql);
store_status store_prepare(store *cache, const char *sql, sqlite3_stmt **statement);

/* Finalizes a statement, and returns the status of its latest step. */
store_status store_finish(store *cache, sqlite3_stmt *statement);

/* Runs a query whose answer is one integer. */
store_status store_query_integer(store *cache, const char *sql, int64_t *value);

/* files.c */

/* Makes the directory, its parents and an empty database file, for their owner alone. */
store_status store_create_files(store *cache);

/* Fails unless only this user and root can write the directory and `file`, the database. */
store_status store_check_directory(store *cache);
store_status store_check_files(store *cache, const struct stat *file);

/* schema.c */

enum {
    STORE_FORMAT_VERSION = 1
};

/* True of a row of `kernels` joined with `contents` if no part of it has changed since its put. */
#define STORE_ROW_IS_INTACT                                                                        \
    "checksum IS row_checksum(hash, tier, compiler, options, target, build, size, key, source, "   \
    "code)"

/* A row's size, kept in a range that is safe to add up even if the field is damaged. */
#define STORE_ROW_SIZE "(size & 0xffffffff)"

/* Gives a connection the SQL function row_checksum(). Returns an SQLite result. */
int store_define_checksum(sqlite3 *database);

/* Reads the file's format version: 0 if it is blank, and never above STORE_FORMAT_VERSION. */
store_status store_read_version(store *cache, int *version);

/* Brings a file of `version` up to date, inside the caller's write transaction. */
store_status store_migrate(store *cache, int version);

/* store.c */

/* The time of day as rows hold it: seconds since 1970. */
double store_now(void);

store_status store_total_size(store *cache, int64_t *size);
store_status store_delete_row(store *cache, int64_t id);

#endif
