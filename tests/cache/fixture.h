/* What the cache's tests share: a scratch directory, made-up kernels, and ways to damage a file. */
#ifndef JF_TESTS_CACHE_FIXTURE_H
#define JF_TESTS_CACHE_FIXTURE_H

#include "check.h"
#include "store.h"

#include <fcntl.h>
#include <ftw.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CODE_SIZE = 6000, /* more than a page of the file */
    NOBODY = 65534,
};

static char scratch[64], directory[96], file[128];

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_tree(const char *path) {
    CHECK(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

/* Runs a test with a cache directory of its own, which does not exist yet. It is under /tmp because
 * some tests give up root, and must still reach it. */
static inline void run_in_scratch(void (*test)(void), const char *name) {
    snprintf(scratch, sizeof scratch, "/tmp/jitfuse-cache-test-XXXXXX");
    if (!mkdtemp(scratch)) {
        perror("mkdtemp");
        exit(1);
    }
    snprintf(directory, sizeof directory, "%s/parent/cache", scratch);
    snprintf(file, sizeof file, "%s/" STORE_FILE_NAME, directory);
    run_test(test, name);
    remove_tree(scratch);
}

#define RUN_IN_SCRATCH(test) run_in_scratch(test, #test)

typedef struct sample {
    store_row row;
    char key[64], source[64], code[CODE_SIZE];
} sample;

/* Kernel `number` has a hash that starts with the number as four hex digits. All are one size. */
static inline store_row *make_sample(sample *made, int number, const char *tier) {
    snprintf(made->key, sizeof made->key, "key %04d\nsecond line\n", number);
    snprintf(made->source, sizeof made->source, "/* source %04d */\n", number);
    memset(made->code, number, CODE_SIZE);
    snprintf(made->code, CODE_SIZE, "code %04d %s", number, tier);
    made->row = (store_row){
        .identity = {{{(unsigned char)(number >> 8), (unsigned char)number, 0xab}},
                     tier,
                     "cc 1.0",
                     "-O2",
                     "x86-64"},
        .key = made->key,
        .build = "build-digest",
        .source = made->source,
        .code = made->code,
        .code_size = CODE_SIZE,
    };
    return &made->row;
}

static inline int64_t sample_size(void) {
    sample made;
    make_sample(&made, 0, "tcc");
    return (int64_t)(strlen(made.key) + strlen(made.source) + CODE_SIZE);
}

static inline store_status put(store *cache, int number, const char *tier) {
    sample made;
    return store_put(cache, make_sample(&made, number, tier), 1);
}

static inline store_status use(store *cache, int number, const char *tier) {
    sample made;
    return store_add_usage(
        cache, &(store_usage){make_sample(&made, number, tier)->identity, 1, 10, NULL}, 1);
}

/* Looks a kernel up, and checks that whatever comes back is exactly what was put. */
static inline store_status find(store *cache, int number, size_t *count) {
    sample made;
    store_rows found;
    make_sample(&made, number, "tcc");
    store_status status = store_find(cache, made.row.identity.hash, made.key, &found);
    for (size_t i = 0; i < found.count; i++) {
        make_sample(&made, number, found.rows[i].identity.tier);
        CHECK(found.rows[i].code_size == CODE_SIZE &&
              memcmp(found.rows[i].code, made.code, CODE_SIZE) == 0);
        CHECK_TEXT(found.rows[i].identity.target, "x86-64");
    }
    *count = found.count;
    store_rows_free(&found);
    return status;
}

static inline size_t rows_of(store *cache, int number) {
    size_t count;
    CHECK(find(cache, number, &count) == STORE_OK);
    return count;
}

static inline bool misses_with(store *cache, int number, store_status status) {
    size_t count;
    return find(cache, number, &count) == status && count == 0;
}

/* Puts kernels 0 to count - 1 on the tcc tier, oldest first. */
static inline void fill(int count) {
    store *cache = store_open(directory);
    for (int number = 0; number < count; number++)
        CHECK(put(cache, number, "tcc") == STORE_OK);
    store_close(cache);
}

/* Runs SQL on a connection of its own, which keeps any lock until the caller closes it. */
static inline sqlite3 *connect_and_run(const char *sql) {
    sqlite3 *database;
    CHECK(sqlite3_open(file, &database) == SQLITE_OK);
    CHECK(sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK);
    return database;
}

static inline void run_sql(const char *sql) {
    sqlite3_close(connect_and_run(sql));
}

static inline bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

static inline off_t file_size(void) {
    struct stat status;
    return stat(file, &status) == 0 ? status.st_size : -1;
}

typedef struct snapshot {
    size_t size;
    char bytes[1 << 18];
} snapshot;

static inline void take_snapshot(snapshot *taken) {
    int descriptor = open(file, O_RDONLY);
    ssize_t size = read(descriptor, taken->bytes, sizeof taken->bytes);
    CHECK(size >= 0 && size == file_size());
    taken->size = size < 0 ? 0 : (size_t)size;
    close(descriptor);
}

static inline void write_file(const void *bytes, size_t size) {
    int descriptor = open(file, O_WRONLY | O_CREAT, 0600);
    CHECK(write(descriptor, bytes, size) == (ssize_t)size);
    CHECK(ftruncate(descriptor, (off_t)size) == 0);
    close(descriptor);
}

static inline bool file_equals(const snapshot *before) {
    static snapshot now;
    take_snapshot(&now);
    return now.size == before->size && memcmp(now.bytes, before->bytes, now.size) == 0;
}

/* Flips bits in the first byte of `text`, at each place where the file has it. */
static inline void flip_byte_of(const char *text, int bits) {
    static snapshot changed;
    take_snapshot(&changed);
    int flipped = 0;
    for (char *place; (place = memmem(changed.bytes, changed.size, text, strlen(text))); flipped++)
        *place = (char)(*place ^ bits);
    CHECK(flipped > 0);
    write_file(changed.bytes, changed.size);
}

static inline pid_t start_child(void (*body)(int), int argument) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        checks_failed = 0;
        body(argument);
        _exit(checks_failed != 0);
    }
    return child;
}

/* Returns the child's wait status, which is 0 if all its checks held. */
static inline int wait_for(pid_t child) {
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

/* File modes do not bind root, so a test of them runs in a child that calls this first. */
static inline void give_up_root(void) {
    if (geteuid() == 0)
        CHECK(chown(scratch, NOBODY, NOBODY) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

#endif
