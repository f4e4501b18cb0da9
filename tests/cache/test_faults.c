/* The store when things go wrong. No fault may give wrong code, and none may last. */
#include "catalog.h"
#include "fixture.h"

#include <errno.h>
#include <signal.h>

static snapshot before;

/* Damage */

static void a_flipped_byte_is_a_miss_until_the_next_put(void) {
    static const char *const fields[] = {"code 0001", "source 0001", "key 0001"};
    fill(3);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        flip_byte_of(fields[i], 1);
        store *cache = store_open(directory);
        CHECK(rows_of(cache, 0) == 1 && rows_of(cache, 1) == 0);
        CHECK(put(cache, 1, "tcc") == STORE_OK);
        CHECK(rows_of(cache, 0) == 1 && rows_of(cache, 1) == 1);
        store_close(cache);
    }
}

static void code_is_not_served_under_another_identity(void) {
    fill(5);
    run_sql("UPDATE kernels SET tier = 'native' WHERE id = 1;"
            "UPDATE kernels SET compiler = 'cc 2.0' WHERE id = 2;"
            "UPDATE kernels SET options = '' WHERE id = 3;"
            "UPDATE kernels SET target = 'aarch64' WHERE id = 4;"
            "UPDATE kernels SET build = 'another' WHERE id = 5");
    store *cache = store_open(directory);
    for (int number = 0; number < 5; number++)
        CHECK(rows_of(cache, number) == 0);
    store_close(cache);
}

static void check_that_it_heals(store_status look_up) {
    store *cache = store_open(directory);
    CHECK(misses_with(cache, 9, look_up));
    for (int number = 0; number < 10; number++)
        CHECK(put(cache, number, "tcc") == STORE_OK);
    CHECK(rows_of(cache, 0) == 1 && rows_of(cache, 9) == 1);
    off_t full = file_size();
    CHECK(store_evict(cache, 0) == STORE_OK);
    CHECK(file_size() <= full - 9 * sample_size());
    store_close(cache);
}

static void a_truncated_file_heals(void) {
    fill(10);
    take_snapshot(&before);
    const size_t sizes[] = {0, 10, 100, 4096, 5000, before.size / 2, before.size - 4096};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        write_file(before.bytes, sizes[i]);
        check_that_it_heals(sizes[i] ? STORE_DAMAGED : STORE_OK);
    }
}

static void garbage_heals(void) {
    fill(10);
    take_snapshot(&before);
    const size_t starts[] = {8192, 100, 0};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        memset(before.bytes + starts[i], 'x', before.size - starts[i]);
        write_file(before.bytes, before.size);
        check_that_it_heals(STORE_DAMAGED);
    }
}

static void a_damaged_schema_heals(void) {
    fill(10);
    flip_byte_of("checksum INTEGER", 1);
    check_that_it_heals(STORE_DAMAGED);
}

/* `id` is then an ordinary column, NULL in every new row, and no statement fails. */
static void damage_that_sqlite_accepts_heals(void) {
    fill(10);
    run_sql("PRAGMA writable_schema = ON; UPDATE sqlite_master "
            "SET sql = replace(sql, 'PRIMARY KEY', 'QRIMARY KEY') WHERE name = 'kernels'");
    check_that_it_heals(STORE_OK);
}

static void check_that_it_is_left_alone(const char *reason) {
    take_snapshot(&before);
    store *cache = store_open(directory);
    CHECK(misses_with(cache, 0, STORE_NEWER));
    CHECK_CONTAINS(store_error(cache), reason);
    CHECK(put(cache, 1, "tcc") == STORE_NEWER);
    CHECK(use(cache, 0, "tcc") == STORE_NEWER);
    CHECK(store_evict(cache, 0) == STORE_NEWER);
    store_close(cache);
    CHECK(file_equals(&before));
}

static void a_newer_or_foreign_file_is_left_alone(void) {
    fill(1);
    run_sql("PRAGMA user_version = 2");
    check_that_it_is_left_alone("a newer jitfuse");
    run_sql("PRAGMA user_version = 0; PRAGMA application_id = 0");
    check_that_it_is_left_alone("another program");
    run_sql("PRAGMA user_version = 2; PRAGMA application_id = 0x4a465553;"
            "PRAGMA writable_schema = ON;"
            "UPDATE sqlite_master SET sql = sql || ' FUTURE SYNTAX' WHERE name = 'contents'");
    check_that_it_is_left_alone("a newer jitfuse");
}

/* Other processes */

static void a_held_lock_is_given_up_on(void) {
    fill(1);
    store *cache = store_open(directory);
    sqlite3 *holder = connect_and_run("BEGIN IMMEDIATE; DELETE FROM kernels");
    CHECK(rows_of(cache, 0) == 1);
    CHECK(put(cache, 1, "tcc") == STORE_BUSY);
    CHECK_CONTAINS(store_error(cache), "locked");
    sqlite3_close(holder);

    holder = connect_and_run("BEGIN EXCLUSIVE");
    CHECK(misses_with(cache, 0, STORE_BUSY));
    CHECK(use(cache, 0, "tcc") == STORE_BUSY);
    sqlite3_close(holder);

    /* A reader that stalls makes the commit fail, which must not leave others shut out. */
    holder = connect_and_run("BEGIN; SELECT * FROM kernels");
    CHECK(put(cache, 1, "tcc") == STORE_BUSY);
    store *other = store_open(directory);
    CHECK(rows_of(other, 0) == 1 && rows_of(other, 1) == 0);
    store_close(other);
    sqlite3_close(holder);

    CHECK(put(cache, 1, "tcc") == STORE_OK);
    CHECK(rows_of(cache, 0) == 1 && rows_of(cache, 1) == 1);
    store_close(cache);
}

enum {
    PROCESSES = 32,
    SHARED_KERNEL = 100,
};

static int starting_gate[2];

/* How often a lock is found busy depends on the machine's load, so each write is tried again. */
static void share_the_cache(int number) {
    char nothing;
    close(starting_gate[1]);
    CHECK(read(starting_gate[0], &nothing, 1) == 0);
    store *cache = store_open(directory);
    size_t count;
    store_status status = find(cache, SHARED_KERNEL, &count);
    CHECK(status == STORE_OK || status == STORE_BUSY || status == STORE_DAMAGED);
    sample made[2];
    store_row rows[] = {*make_sample(&made[0], SHARED_KERNEL, "tcc"),
                        *make_sample(&made[1], number, "tcc")};
    rows[0].uses = 1;
    while ((status = store_put(cache, rows, 2)) == STORE_BUSY)
        continue;
    if (status != STORE_OK)
        CHECK_TEXT(store_error(cache), "no error");
    store_close(cache);
}

static void run_a_crowd(void) {
    pid_t children[PROCESSES];
    CHECK(pipe(starting_gate) == 0);
    for (int i = 0; i < PROCESSES; i++)
        children[i] = start_child(share_the_cache, i);
    close(starting_gate[0]);
    close(starting_gate[1]);
    for (int i = 0; i < PROCESSES; i++)
        CHECK(wait_for(children[i]) == 0);
}

static void a_crowd_shares_an_empty_cache(void) {
    run_a_crowd();
    store *cache = store_open(directory);
    for (int number = 0; number < PROCESSES; number++)
        CHECK(rows_of(cache, number) == 1);
    sample made;
    store_rows found;
    make_sample(&made, SHARED_KERNEL, "tcc");
    CHECK(store_find(cache, made.row.identity.hash, made.key, &found) == STORE_OK);
    CHECK(found.count == 1 && found.rows[0].uses == PROCESSES);
    store_rows_free(&found);
    store_close(cache);
}

static void a_crowd_heals_a_truncated_cache(void) {
    fill(10);
    CHECK(truncate(file, 5000) == 0);
    run_a_crowd();
    store *cache = store_open(directory);
    CHECK(rows_of(cache, SHARED_KERNEL) == 1);
    store_close(cache);
}

/* Writes that fail. SQLite lets a test replace the system calls that it makes. */

static int writes_left;
static bool die_at_last_write;

static ssize_t failing_write(int descriptor, const void *bytes, size_t size, off_t offset) {
    if (writes_left-- > 0)
        return pwrite(descriptor, bytes, size, offset);
    if (die_at_last_write)
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

static void replace_writes(ssize_t (*replacement)(int, const void *, size_t, off_t)) {
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    system->xSetSystemCall(system, "pwrite", (sqlite3_syscall_ptr)replacement);
    system->xSetSystemCall(system, "pwrite64", (sqlite3_syscall_ptr)replacement);
}

static void put_with_few_writes(int writes) {
    writes_left = writes;
    replace_writes(failing_write);
    store *cache = store_open(directory);
    store_status status = put(cache, 3, "tcc");
    CHECK(status == (writes_left < 0 ? STORE_FAILED : STORE_OK));
    if (status != STORE_OK)
        CHECK_CONTAINS(store_error(cache), "full");
    store_close(cache);
}

/* Stops a put at its first write, then at its second, and so on until it gets through. */
static void stop_a_put_at_every_write(int kernels_before) {
    bool stored = false;
    int writes = 0;
    for (; !stored && writes < 200; writes++) {
        if (exists(directory))
            remove_tree(directory);
        fill(kernels_before);
        int status = wait_for(start_child(put_with_few_writes, writes));
        store *cache = store_open(directory);
        stored = rows_of(cache, 3) == 1;
        CHECK(status == (die_at_last_write && !stored ? SIGKILL : 0));
        CHECK(put(cache, 4, "tcc") == STORE_OK && rows_of(cache, 4) == 1);
        for (int number = 0; number < kernels_before; number++)
            CHECK(rows_of(cache, number) == 1);
        store_close(cache);
    }
    CHECK(stored && writes > 5);
}

static void a_full_disk_loses_only_the_new_row(void) {
    die_at_last_write = false;
    stop_a_put_at_every_write(0);
    stop_a_put_at_every_write(3);
}

static void a_killed_writer_loses_only_the_new_row(void) {
    die_at_last_write = true;
    stop_a_put_at_every_write(0);
    stop_a_put_at_every_write(3);
}

static ssize_t write_without_growing(int descriptor, const void *bytes, size_t size, off_t offset) {
    struct stat status;
    if (fstat(descriptor, &status) == 0 && offset + (off_t)size <= status.st_size)
        return pwrite(descriptor, bytes, size, offset);
    errno = ENOSPC;
    return -1;
}

static void purge_a_full_disk(int kernels_to_keep) {
    replace_writes(write_without_growing);
    store *cache = catalog_open(directory);
    CHECK(put(cache, 10, "tcc") == STORE_FAILED);
    catalog_selector selector = CATALOG_EVERYTHING;
    selector.max_size = kernels_to_keep * sample_size();
    catalog removed = {0};
    CHECK(catalog_purge(cache, &selector, &removed) == STORE_OK);
    CHECK(removed.count == (size_t)(10 - kernels_to_keep));
    CHECK(rows_of(cache, 0) == 0 && rows_of(cache, 9) == 1);
    catalog_free(&removed);
    store_close(cache);
}

static void a_purge_makes_room_on_a_full_disk(void) {
    fill(10);
    off_t full = file_size();
    CHECK(wait_for(start_child(purge_a_full_disk, 2)) == 0);
    CHECK(file_size() <= full - 7 * sample_size());
}

/* Permissions */

static void use_a_read_only_cache(int file_mode) {
    give_up_root();
    fill(1);
    take_snapshot(&before);
    CHECK(chmod(file, (mode_t)file_mode) == 0 && chmod(directory, 0500) == 0);
    store *cache = store_open(directory);
    CHECK(rows_of(cache, 0) == 1);
    CHECK(put(cache, 1, "tcc") == STORE_READ_ONLY);
    CHECK(use(cache, 0, "tcc") == STORE_READ_ONLY);
    CHECK(store_evict(cache, 0) == STORE_READ_ONLY);
    CHECK(rows_of(cache, 0) == 1);
    CHECK(file_equals(&before));
    CHECK(chmod(file, 0600) == 0 && chmod(directory, 0700) == 0);
    store_close(cache);
}

static void a_warm_read_only_cache_is_used(void) {
    CHECK(wait_for(start_child(use_a_read_only_cache, 0400)) == 0);
    CHECK(wait_for(start_child(use_a_read_only_cache, 0600)) == 0);
}

static void put_under_a_read_only_home(int number) {
    give_up_root();
    CHECK(chmod(scratch, 0500) == 0);
    store *cache = store_open(directory);
    CHECK(rows_of(cache, number) == 0);
    CHECK(put(cache, number, "tcc") == STORE_READ_ONLY);
    CHECK_CONTAINS(store_error(cache), "parent/cache: cannot create it");
    store_close(cache);
}

static void nowhere_to_write_is_reported(void) {
    CHECK(wait_for(start_child(put_under_a_read_only_home, 0)) == 0);
}

static void check_refusal(store_status status, const char *reason) {
    store *cache = store_open(directory);
    CHECK(misses_with(cache, 0, status));
    CHECK(put(cache, 1, "tcc") == status);
    CHECK_CONTAINS(store_error(cache), reason);
    store_close(cache);
}

static void a_cache_that_others_can_write_is_refused(void) {
    fill(1);
    CHECK(chmod(directory, 01777) == 0);
    check_refusal(STORE_UNSAFE, "cache: other users can write it");
    CHECK(chmod(directory, 0755) == 0 && chmod(file, 0606) == 0);
    check_refusal(STORE_UNSAFE, STORE_FILE_NAME ": other users can write it");

    CHECK(unlink(file) == 0 && chmod(directory, 0777) == 0);
    store *cache = store_open(directory);
    CHECK(put(cache, 0, "tcc") == STORE_UNSAFE && !exists(file));
    store_close(cache);
}

static void find_as_an_ordinary_user(int number) {
    give_up_root();
    store *cache = store_open(directory);
    CHECK(rows_of(cache, number) == 1);
    store_close(cache);
}

static void owners_and_groups_decide_trust(void) {
    fill(1);
    CHECK(chown(file, NOBODY, 0) == 0);
    check_refusal(STORE_UNSAFE, "belongs to another user");
    CHECK(chown(file, 0, NOBODY) == 0 && chmod(file, 0664) == 0);
    check_refusal(STORE_UNSAFE, "other users can write it");

    /* Root is trusted, and so is a group that has only the owner in it. */
    char parent[sizeof directory];
    snprintf(parent, sizeof parent, "%s/parent", scratch);
    CHECK(chown(file, 0, 0) == 0 && chmod(directory, 0755) == 0 && chmod(parent, 0755) == 0);
    CHECK(wait_for(start_child(find_as_an_ordinary_user, 0)) == 0);
}

static void something_else_in_the_way_is_reported(void) {
    fill(1);
    CHECK(unlink(file) == 0 && mkfifo(file, 0600) == 0);
    check_refusal(STORE_FAILED, "not a regular file");
    remove_tree(directory);
    CHECK(mkfifo(directory, 0600) == 0);
    check_refusal(STORE_FAILED, "Not a directory");
}

/* A network file system with no lock server, or one that is mounted without locks. */
static int lock_error;

static int fcntl_without_locks(int descriptor, int command, void *argument) {
    if (command != F_SETLK && command != F_GETLK)
        return fcntl(descriptor, command, argument);
    errno = lock_error;
    return -1;
}

static void a_cache_without_locks_is_read_and_not_written(void) {
    static const int errors[] = {ENOLCK, ENOSYS, EOPNOTSUPP};
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    fill(2);
    for (int k = 0; k < 3; k++) {
        take_snapshot(&before);
        lock_error = errors[k];
        system->xSetSystemCall(system, "fcntl", (sqlite3_syscall_ptr)fcntl_without_locks);
        store *cache = store_open(directory);
        CHECK(rows_of(cache, 0) == 1 && rows_of(cache, 1) == 1 && rows_of(cache, 2 + k) == 0);
        CHECK(put(cache, 2 + k, "tcc") == STORE_FAILED);
        CHECK_CONTAINS(store_error(cache), "no working locks");
        CHECK(rows_of(cache, 0) == 1 && file_equals(&before));
        system->xSetSystemCall(system, "fcntl", NULL);
        CHECK(put(cache, 2 + k, "tcc") == STORE_OK && rows_of(cache, 2 + k) == 1);
        store_close(cache);
    }
}

int main(void) {
    RUN_IN_SCRATCH(a_flipped_byte_is_a_miss_until_the_next_put);
    RUN_IN_SCRATCH(code_is_not_served_under_another_identity);
    RUN_IN_SCRATCH(a_truncated_file_heals);
    RUN_IN_SCRATCH(garbage_heals);
    RUN_IN_SCRATCH(a_damaged_schema_heals);
    RUN_IN_SCRATCH(damage_that_sqlite_accepts_heals);
    RUN_IN_SCRATCH(a_newer_or_foreign_file_is_left_alone);
    RUN_IN_SCRATCH(a_held_lock_is_given_up_on);
    RUN_IN_SCRATCH(a_crowd_shares_an_empty_cache);
    RUN_IN_SCRATCH(a_crowd_heals_a_truncated_cache);
    RUN_IN_SCRATCH(a_full_disk_loses_only_the_new_row);
    RUN_IN_SCRATCH(a_killed_writer_loses_only_the_new_row);
    RUN_IN_SCRATCH(a_purge_makes_room_on_a_full_disk);
    RUN_IN_SCRATCH(a_warm_read_only_cache_is_used);
    RUN_IN_SCRATCH(a_cache_without_locks_is_read_and_not_written);
    RUN_IN_SCRATCH(nowhere_to_write_is_reported);
    RUN_IN_SCRATCH(a_cache_that_others_can_write_is_refused);
    RUN_IN_SCRATCH(something_else_in_the_way_is_reported);
    if (geteuid() == 0)
        RUN_IN_SCRATCH(owners_and_groups_decide_trust);
    else
        puts("skipped owners_and_groups_decide_trust: only root can give a file away");
    return finish();
}
