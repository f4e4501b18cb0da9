/* A store handle's connection: opening it when needed, transactions, waiting for locks, and turning
 * SQLite's results into statuses.
 *
 * The file uses a rollback journal. A write-ahead log needs memory shared among all its users,
 * which a network file system cannot give, and files that a read-only directory cannot take. The
 * price is that a commit shuts readers out, so commits are kept short by never syncing: a killed
 * process is still rolled back, and what a power cut damages is noticed and compiled again.
 *
 * Where the file system has no working locks, nothing is written and look-ups take none. What such
 * a look-up reads during another machine's write fails its checksum, and is a miss. */
#include "connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A look-up holds up a job, and a miss costs it only a compile. Writes are in the background, but
 * a process that exits waits for them. */
static const store_patience reading_patience = {.milliseconds = 20};
static const store_patience writing_patience = {.milliseconds = 250,
                                                .milliseconds_after_giving_up = 10};

store *store_open(const char *directory) {
    store *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    size_t path_size = strlen(directory) + sizeof("/" STORE_FILE_NAME);
    cache->directory = strdup(directory);
    cache->path = malloc(path_size);
    if (!cache->directory || !cache->path) {
        store_close(cache);
        return NULL;
    }
    snprintf(cache->path, path_size, "%s/" STORE_FILE_NAME, directory);
    cache->reading = reading_patience;
    cache->writing = writing_patience;
    return cache;
}

/* Rolls back any open transaction. */
static void disconnect(store *cache) {
    sqlite3_close(cache->database);
    cache->database = NULL;
}

void store_close(store *cache) {
    if (!cache)
        return;
    disconnect(cache);
    free(cache->directory);
    free(cache->path);
    free(cache);
}

const char *store_error(const store *cache) {
    return cache->error;
}

store_status store_fail(store *cache, store_status status, const char *path, const char *format,
                        ...) {
    int length = snprintf(cache->error, sizeof cache->error, "%.*s: ", STORE_PATH_SIZE, path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cache->error + length, sizeof cache->error - (size_t)length, format, arguments);
    va_end(arguments);
    return status;
}

static store_status classify(int result) {
    switch (result) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return STORE_OK;
    case SQLITE_BUSY:
        return STORE_BUSY;
    case SQLITE_READONLY:
        return STORE_READ_ONLY;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    /* The statements are fixed and suit every sound file of this version, so "no such column" or a
     * broken constraint means that the stored schema has changed. */
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
        return STORE_DAMAGED;
    default:
        return STORE_FAILED;
    }
}

store_status store_check(store *cache, int result) {
    store_status status = classify(result);
    if (status == STORE_OK)
        return STORE_OK;
    cache->disk_was_full = result == SQLITE_FULL;
    int cause = sqlite3_extended_errcode(cache->database);
    cache->locks_fail |= cause == SQLITE_IOERR_LOCK || cause == SQLITE_IOERR_RDLOCK;
    return store_fail(cache, status, cache->path, "%s", sqlite3_errmsg(cache->database));
}

store_status store_execute(store *cache, const char *sql) {
    return store_check(cache, sqlite3_exec(cache->database, sql, NULL, NULL, NULL));
}

store_status store_prepare(store *cache, const char *sql, sqlite3_stmt **statement) {
    return store_check(cache, sqlite3_prepare_v2(cache->database, sql, -1, statement, NULL));
}

store_status store_finish(store *cache, sqlite3_stmt *statement) {
    return store_check(cache, sqlite3_finalize(statement));
}

store_status store_query_integer(store *cache, const char *sql, int64_t *value) {
    sqlite3_stmt *query;
    STORE_TRY(store_prepare(cache, sql, &query));
    *value = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
    return store_finish(cache, query);
}

static int64_t monotonic_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* SQLite's own timeout starts again at each lock, and soon sleeps far longer than a commit takes.
 */
static int wait_for_lock(void *context, int attempts) {
    store *cache = context;
    /* SQLite takes this for a lock that another process holds. */
    cache->locks_fail |= errno == ENOLCK;
    if (cache->locks_fail || monotonic_nanoseconds() >= cache->deadline)
        return 0;
    const struct timespec pause = {.tv_nsec = 100000L << (attempts < 4 ? attempts : 4)};
    nanosleep(&pause, NULL);
    return 1;
}

static store_patience *start_waiting(store *cache, store_access access) {
    store_patience *patience = access == STORE_READ ? &cache->reading : &cache->writing;
    int64_t milliseconds =
        patience->gave_up ? patience->milliseconds_after_giving_up : patience->milliseconds;
    cache->deadline = monotonic_nanoseconds() + milliseconds * 1000000;
    errno = 0;
    return patience;
}

/* Connects to the file that the path names now, since a user may delete the cache under a running
 * job. Leaves the handle unconnected if there is no file and `access` makes none. */
static store_status connect_to_file(store *cache, store_access access) {
    struct stat file;
    if (stat(cache->path, &file) != 0) {
        bool absent = errno == ENOENT;
        if (!absent && access != STORE_CREATE)
            return store_fail(cache, STORE_FAILED, cache->path, "%s", strerror(errno));
        disconnect(cache);
        if (access != STORE_CREATE)
            return STORE_OK;
        STORE_TRY(store_create_files(cache));
        if (stat(cache->path, &file) != 0)
            return store_fail(cache, STORE_FAILED, cache->path, "%s", strerror(errno));
    }
    if (cache->database && file.st_dev == cache->connected.st_dev &&
        file.st_ino == cache->connected.st_ino)
        return STORE_OK;
    disconnect(cache);
    STORE_TRY(store_check_files(cache, &file));
    /* Even a reader asks to write, so that it can roll back after a writer that was killed. SQLite
     * settles for reading where the file allows no more. */
    int flags = (cache->locks_fail ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) |
                SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE;
    STORE_TRY(store_check(cache, sqlite3_open_v2(cache->path, &cache->database, flags,
                                                 cache->locks_fail ? "unix-none" : NULL)));
    cache->connected = file;
    sqlite3_busy_handler(cache->database, wait_for_lock, cache);
    return store_check(cache, store_define_checksum(cache->database));
}

/* Some distributions turn secure_delete on, which would copy all that is evicted to the journal. */
#define WRITING_PRAGMAS                                                                            \
    "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"

/* Makes each commit give its free pages back. It has effect only before the first table. */
#define SHRINKING_PRAGMA "PRAGMA auto_vacuum = FULL;"

/* Trades a read transaction for a write transaction on a file of the current version. SQLite does
 * not wait for a lock while it holds one, nor take these pragmas inside a transaction. */
static store_status begin_writing(store *cache, int version) {
    STORE_TRY(store_execute(cache, "COMMIT;" WRITING_PRAGMAS));
    if (cache->journal_in_memory)
        STORE_TRY(store_execute(cache, "PRAGMA journal_mode = MEMORY"));
    if (version == 0)
        STORE_TRY(store_execute(cache, SHRINKING_PRAGMA));
    STORE_TRY(store_execute(cache, "BEGIN IMMEDIATE"));
    /* Another process may have created or migrated the file in between. */
    STORE_TRY(store_read_version(cache, &version));
    return version < STORE_FORMAT_VERSION ? store_migrate(cache, version) : STORE_OK;
}

static store_status run_transaction(store *cache, store_access access, store_work work,
                                    void *context) {
    STORE_TRY(connect_to_file(cache, access));
    if (!cache->database)
        return STORE_OK;
    int version = 0;
    STORE_TRY(store_execute(cache, "BEGIN"));
    STORE_TRY(store_read_version(cache, &version));
    /* A reader cannot migrate, so an older file looks empty until something writes to it. */
    bool empty = access == STORE_READ ? version < STORE_FORMAT_VERSION
                                      : access == STORE_UPDATE && version == 0;
    if (!empty) {
        if (access != STORE_READ)
            STORE_TRY(begin_writing(cache, version));
        STORE_TRY(work(cache, context));
    }
    return store_execute(cache, "COMMIT");
}

store_status store_transact(store *cache, store_access access, store_work work, void *context) {
    store_patience *patience = start_waiting(cache, access);
    /* A lock server may come back, so every write tries again. */
    if (access != STORE_READ && cache->locks_fail) {
        disconnect(cache);
        cache->locks_fail = false;
    }
    bool locking = !cache->locks_fail;
    store_status status = run_transaction(cache, access, work, context);
    if (locking && cache->locks_fail) {
        disconnect(cache);
        status = access == STORE_READ
                     ? run_transaction(cache, access, work, context)
                     : store_fail(cache, STORE_FAILED, cache->path,
                                  "its file system has no working locks, so it can only be read");
    }
    patience->gave_up = status == STORE_BUSY;
    /* Whatever failed, a new connection holds no lock and remembers nothing of the file. */
    if (status != STORE_OK)
        disconnect(cache);
    return status;
}

static store_status vacuum_to_nothing(store *cache) {
    STORE_TRY(connect_to_file(cache, STORE_UPDATE));
    if (!cache->database)
        return STORE_OK;
    sqlite3_db_config(cache->database, SQLITE_DBCONFIG_RESET_DATABASE, 1, NULL);
    /* There is nothing worth rolling back to, and the disk may have no room for a journal. */
    return store_execute(cache,
                         "PRAGMA journal_mode = MEMORY;" WRITING_PRAGMAS SHRINKING_PRAGMA "VACUUM");
}

/* Unlike deleting the file, this takes SQLite's locks. Two processes with different files under one
 * name would roll back each other's journals. */
store_status store_reset(store *cache) {
    store_patience *patience = start_waiting(cache, STORE_UPDATE);
    store_status status = vacuum_to_nothing(cache);
    patience->gave_up = status == STORE_BUSY;
    disconnect(cache);
    return status;
}
