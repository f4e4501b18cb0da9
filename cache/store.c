/* What the runtime does with rows: find, put, count and evict. Each is one transaction. */
#include "connection.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Statements about one row share their parameters' numbers. */
enum {
    PARAMETER_HASH = 1,
    PARAMETER_TIER,
    PARAMETER_COMPILER,
    PARAMETER_OPTIONS,
    PARAMETER_TARGET,
    PARAMETER_USES,
    PARAMETER_RUN_NANOSECONDS,
    PARAMETER_NOW,
    PARAMETER_BUILD,
    PARAMETER_SIZE,
    PARAMETER_KEY,
    PARAMETER_SOURCE,
    PARAMETER_CODE,
    PARAMETER_TUNING,
};

#define WHERE_IDENTITY                                                                             \
    " WHERE hash = ?1 AND tier = ?2 AND compiler = ?3 AND options = ?4 AND target = ?5"

typedef struct batch {
    const void *items;
    size_t count;
} batch;

double store_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A cache can be rebuilt, so the cure for damage is to start again. */
static store_status write_healing(store *cache, store_access access, store_work work,
                                  void *context) {
    store_status status = store_transact(cache, access, work, context);
    if (status != STORE_DAMAGED)
        return status;
    STORE_TRY(store_reset(cache));
    return store_transact(cache, access, work, context);
}

/* Finding */

typedef struct search {
    store_hash hash;
    const char *key;
    store_rows *found;
} search;

enum {
    COLUMN_CODE,
    COLUMN_TIER,
    COLUMN_COMPILER,
    COLUMN_OPTIONS,
    COLUMN_TARGET,
    COLUMN_KEY,
    COLUMN_TUNING,
    COLUMN_BUILD,
    COLUMN_USES,
    COLUMN_RUN_NANOSECONDS,
};

/* A found row's code and texts share one allocation, which starts with the code. */
static bool copy_row(sqlite3_stmt *query, store_row *row) {
    size_t total = 0;
    for (int column = COLUMN_CODE; column <= COLUMN_BUILD; column++)
        total += (size_t)sqlite3_column_bytes(query, column) + 1;
    char *block = calloc(total, 1), *next = block;
    if (!block)
        return false;
    const char *fields[COLUMN_BUILD + 1];
    for (int column = COLUMN_CODE; column <= COLUMN_BUILD; column++) {
        const void *bytes = sqlite3_column_blob(query, column);
        size_t size = (size_t)sqlite3_column_bytes(query, column);
        if (bytes)
            memcpy(next, bytes, size);
        fields[column] = next;
        next += size + 1;
    }
    *row = (store_row){
        .identity = {.tier = fields[COLUMN_TIER],
                     .compiler = fields[COLUMN_COMPILER],
                     .options = fields[COLUMN_OPTIONS],
                     .target = fields[COLUMN_TARGET]},
        .key = fields[COLUMN_KEY],
        .build = fields[COLUMN_BUILD],
        .code = block,
        .code_size = (size_t)sqlite3_column_bytes(query, COLUMN_CODE),
        .uses = sqlite3_column_int64(query, COLUMN_USES),
        .run_nanoseconds = sqlite3_column_int64(query, COLUMN_RUN_NANOSECONDS),
        .tuning = fields[COLUMN_TUNING],
    };
    return true;
}

static bool append_row(sqlite3_stmt *query, const search *wanted) {
    store_rows *found = wanted->found;
    store_row *rows = realloc(found->rows, (found->count + 1) * sizeof *rows);
    if (!rows)
        return false;
    found->rows = rows;
    if (!copy_row(query, &rows[found->count]))
        return false;
    rows[found->count++].identity.hash = wanted->hash;
    return true;
}

static store_status find_rows(store *cache, void *context) {
    const search *wanted = context;
    sqlite3_stmt *query;
    STORE_TRY(store_prepare(
        cache,
        "SELECT code, tier, compiler, options, target, key, tuning, build, uses, run_nanoseconds "
        "FROM kernels JOIN contents USING (id) "
        "WHERE hash = ?1 AND key = ?2 AND " STORE_ROW_IS_INTACT " ORDER BY created DESC, id DESC",
        &query));
    sqlite3_bind_blob(query, 1, wanted->hash.bytes, STORE_HASH_SIZE, SQLITE_STATIC);
    sqlite3_bind_text(query, 2, wanted->key, -1, SQLITE_STATIC);
    bool copied = true;
    while (copied && sqlite3_step(query) == SQLITE_ROW)
        copied = append_row(query, wanted);
    STORE_TRY(store_finish(cache, query));
    return copied ? STORE_OK : store_fail(cache, STORE_FAILED, cache->path, "out of memory");
}

store_status store_find(store *cache, store_hash hash, const char *key, store_rows *found) {
    *found = (store_rows){0};
    store_status status = store_transact(cache, STORE_READ, find_rows, &(search){hash, key, found});
    if (status != STORE_OK)
        store_rows_free(found);
    return status;
}

void store_rows_free(store_rows *found) {
    for (size_t i = 0; i < found->count; i++)
        free((void *)found->rows[i].code);
    free(found->rows);
    *found = (store_rows){0};
}

/* Putting and counting */

static void bind_usage(sqlite3_stmt *statement, const store_identity *identity, int64_t uses,
                       int64_t run_nanoseconds) {
    sqlite3_bind_blob(statement, PARAMETER_HASH, identity->hash.bytes, STORE_HASH_SIZE,
                      SQLITE_STATIC);
    sqlite3_bind_text(statement, PARAMETER_TIER, identity->tier, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, PARAMETER_COMPILER, identity->compiler, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, PARAMETER_OPTIONS, identity->options, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, PARAMETER_TARGET, identity->target, -1, SQLITE_STATIC);
    sqlite3_bind_int64(statement, PARAMETER_USES, uses);
    sqlite3_bind_int64(statement, PARAMETER_RUN_NANOSECONDS, run_nanoseconds);
    sqlite3_bind_double(statement, PARAMETER_NOW, store_now());
}

static store_status put_counts(store *cache, const store_row *row) {
    sqlite3_stmt *insert;
    STORE_TRY(store_prepare(
        cache,
        "INSERT INTO kernels (hash, tier, compiler, options, target, uses, run_nanoseconds, "
        "created, last_used, build, size, tuning) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9, ?10, ?14) "
        "ON CONFLICT (hash, tier, compiler, options, target) DO UPDATE SET uses = uses + ?6, "
        "run_nanoseconds = run_nanoseconds + ?7, created = ?8, last_used = ?8, build = ?9, "
        "size = ?10, tuning = coalesce(nullif(tuning, ''), ?14)",
        &insert));
    bind_usage(insert, &row->identity, row->uses, row->run_nanoseconds);
    size_t size = strlen(row->key) + (row->source ? strlen(row->source) : 0) + row->code_size;
    sqlite3_bind_text(insert, PARAMETER_BUILD, row->build, -1, SQLITE_STATIC);
    sqlite3_bind_int64(insert, PARAMETER_SIZE, (sqlite3_int64)size);
    sqlite3_bind_text(insert, PARAMETER_TUNING, row->tuning, -1, SQLITE_STATIC);
    sqlite3_step(insert);
    return store_finish(cache, insert);
}

/* The checksum takes the identity from the caller, so it cannot vouch for one that is damaged. */
static store_status put_contents(store *cache, const store_row *row) {
    sqlite3_stmt *insert;
    STORE_TRY(store_prepare(cache,
                            "REPLACE INTO contents (id, checksum, key, source, code) "
                            "SELECT id, row_checksum(?1, ?2, ?3, ?4, ?5, ?9, size, ?11, ?12, ?13), "
                            "?11, ?12, ?13 FROM kernels" WHERE_IDENTITY,
                            &insert));
    bind_usage(insert, &row->identity, 0, 0);
    sqlite3_bind_text(insert, PARAMETER_BUILD, row->build, -1, SQLITE_STATIC);
    /* These three alone can be longer than SQLite allows. */
    if (sqlite3_bind_text(insert, PARAMETER_KEY, row->key, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_bind_text(insert, PARAMETER_SOURCE, row->source, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_bind_blob64(insert, PARAMETER_CODE, row->code, row->code_size, SQLITE_STATIC) !=
            SQLITE_OK) {
        sqlite3_finalize(insert);
        return store_fail(cache, STORE_FAILED, cache->path, "a kernel is too large to store");
    }
    sqlite3_step(insert);
    return store_finish(cache, insert);
}

static bool same_identity(const store_identity *left, const store_identity *right) {
    return strcmp(left->tier, right->tier) == 0 && strcmp(left->compiler, right->compiler) == 0 &&
           strcmp(left->options, right->options) == 0 && strcmp(left->target, right->target) == 0;
}

/* With some damage to an index or the schema, SQLite takes a row and never finds it again. The
 * kernel would then be compiled on every run, with no error to set off a repair. */
static store_status check_readable(store *cache, const store_row *row) {
    store_rows found = {0};
    store_status status = find_rows(cache, &(search){row->identity.hash, row->key, &found});
    bool readable = false;
    for (size_t i = 0; i < found.count; i++)
        readable |= same_identity(&found.rows[i].identity, &row->identity);
    store_rows_free(&found);
    if (status == STORE_OK && !readable)
        return store_fail(cache, STORE_DAMAGED, cache->path, "a new row cannot be read back");
    return status;
}

static store_status put_rows(store *cache, void *context) {
    const batch *all = context;
    const store_row *rows = all->items;
    for (size_t i = 0; i < all->count; i++) {
        STORE_TRY(put_counts(cache, &rows[i]));
        STORE_TRY(put_contents(cache, &rows[i]));
        STORE_TRY(check_readable(cache, &rows[i]));
    }
    return STORE_OK;
}

store_status store_put(store *cache, const store_row *rows, size_t count) {
    return count ? write_healing(cache, STORE_CREATE, put_rows, &(batch){rows, count}) : STORE_OK;
}

static store_status add_usages(store *cache, void *context) {
    const batch *all = context;
    const store_usage *usages = all->items;
    sqlite3_stmt *update;
    STORE_TRY(store_prepare(cache,
                            "UPDATE kernels SET uses = uses + ?6, tuning = coalesce(?14, tuning), "
                            "run_nanoseconds = run_nanoseconds + ?7, last_used = ?8" WHERE_IDENTITY,
                            &update));
    for (size_t i = 0; i < all->count; i++) {
        bind_usage(update, &usages[i].identity, usages[i].uses, usages[i].run_nanoseconds);
        sqlite3_bind_text(update, PARAMETER_TUNING, usages[i].tuning, -1, SQLITE_STATIC);
        if (sqlite3_step(update) != SQLITE_DONE)
            break;
        sqlite3_reset(update);
    }
    return store_finish(cache, update);
}

store_status store_add_usage(store *cache, const store_usage *usages, size_t count) {
    return count ? write_healing(cache, STORE_UPDATE, add_usages, &(batch){usages, count})
                 : STORE_OK;
}

/* Evicting */

store_status store_total_size(store *cache, int64_t *size) {
    return store_query_integer(cache, "SELECT sum(" STORE_ROW_SIZE ") FROM kernels", size);
}

static store_status delete_by_id(store *cache, const char *sql, int64_t id) {
    sqlite3_stmt *statement;
    STORE_TRY(store_prepare(cache, sql, &statement));
    sqlite3_bind_int64(statement, 1, id);
    sqlite3_step(statement);
    return store_finish(cache, statement);
}

store_status store_delete_row(store *cache, int64_t id) {
    STORE_TRY(delete_by_id(cache, "DELETE FROM contents WHERE id = ?1", id));
    return delete_by_id(cache, "DELETE FROM kernels WHERE id = ?1", id);
}

static store_status evict_rows(store *cache, void *context) {
    const int64_t *limit = context;
    int64_t total = 0;
    STORE_TRY(store_total_size(cache, &total));
    sqlite3_stmt *oldest;
    STORE_TRY(store_prepare(
        cache, "SELECT id, " STORE_ROW_SIZE " FROM kernels ORDER BY last_used, id", &oldest));
    /* SQLite lets a query's current row be deleted under it. */
    store_status status = STORE_OK;
    while (status == STORE_OK && total > *limit && sqlite3_step(oldest) == SQLITE_ROW) {
        total -= sqlite3_column_int64(oldest, 1);
        status = store_delete_row(cache, sqlite3_column_int64(oldest, 0));
    }
    store_status finished = store_finish(cache, oldest);
    return status != STORE_OK ? status : finished;
}

store_status store_evict(store *cache, int64_t limit) {
    /* The rows are never larger than the file that holds them. */
    struct stat file;
    if (stat(cache->path, &file) == 0 && file.st_size <= limit)
        return STORE_OK;
    return write_healing(cache, STORE_UPDATE, evict_rows, &limit);
}
