/* The table of kernels in memory, and their promotion from libtcc to the system's compiler.
 *
 * An entry is found by its key and its profile, so a change of settings just finds other entries.
 * The first thread to miss adds an unfinished entry and builds it; the rest wait for that.
 *
 * One lock guards everything here. It is never held across a compile, or together with another
 * file's lock, so each file can prepare for a fork on its own and in any order. */
#include "runtime/kernels.h"

#include "base/error.h"
#include "runtime/builds.h"
#include "runtime/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BUCKET_COUNT = 2 * KERNEL_TABLE_CAPACITY
};

typedef enum kernel_state {
    KERNEL_UNFINISHED, /* its first build is under way */
    KERNEL_WARMING,    /* libtcc's, and earning its promotion */
    KERNEL_PROMOTING,  /* queued, or being compiled */
    KERNEL_SETTLED,    /* native, or staying as it is */
} kernel_state;

struct kernel {
    kernel *next_in_bucket, *newer, *older, *next_to_promote;
    uint64_t hash;
    build_request request;
    kernel_state state;
    int holders; /* leases, a builder and a promotion; an entry with any is not evicted */
    int64_t total_nanoseconds;
    int64_t unsaved_uses, unsaved_nanoseconds;
    build current;
    loaded_code replaced; /* libtcc's code, until the leases from before the promotion end */
    char key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Signalled when a first build ends, and when the promoter runs out of work. */
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static kernel *buckets[BUCKET_COUNT];
static kernel *newest, *oldest;
static int kernel_count;

static kernel *to_promote;
static worker promoter;
static bool promotion_has_failed, stopping;

/* ---- The table ---- */

static kernel *find(uint64_t hash, const build_request *request) {
    kernel *entry = buckets[hash % BUCKET_COUNT];
    while (entry && (entry->hash != hash || entry->request.profile != request->profile ||
                     entry->request.length != request->length ||
                     memcmp(entry->key, request->key, request->length) != 0))
        entry = entry->next_in_bucket;
    return entry;
}

static void leave_order(kernel *entry) {
    *(entry->newer ? &entry->newer->older : &newest) = entry->older;
    *(entry->older ? &entry->older->newer : &oldest) = entry->newer;
}

static void become_newest(kernel *entry) {
    entry->newer = NULL;
    entry->older = newest;
    *(newest ? &newest->newer : &oldest) = entry;
    newest = entry;
}

static kernel *insert(uint64_t hash, const build_request *request) {
    kernel *entry = calloc(1, sizeof *entry + request->length + 1);
    if (!entry)
        return NULL;
    entry->hash = hash;
    entry->request = *request;
    entry->request.key = memcpy(entry->key, request->key, request->length);
    entry->next_in_bucket = buckets[hash % BUCKET_COUNT];
    buckets[hash % BUCKET_COUNT] = entry;
    become_newest(entry);
    kernel_count++;
    return entry;
}

static void destroy(kernel *entry) {
    kernel **link = &buckets[entry->hash % BUCKET_COUNT];
    while (*link != entry)
        link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    leave_order(entry);
    kernel_count--;
    code_unload(&entry->current.code);
    code_unload(&entry->replaced);
    free(entry);
}

static void save_usage(kernel *entry, disk_write **writes) {
    if (entry->unsaved_uses > 0)
        disk_add_usage(writes, &entry->current.address, entry->unsaved_uses,
                       entry->unsaved_nanoseconds);
    entry->unsaved_uses = entry->unsaved_nanoseconds = 0;
}

static disk_write *save_all_usage(void) {
    disk_write *writes = NULL;
    for (kernel *entry = newest; entry; entry = entry->older)
        save_usage(entry, &writes);
    return writes;
}

static void evict(disk_write **writes) {
    for (kernel *entry = oldest, *next; entry && kernel_count > KERNEL_TABLE_CAPACITY;
         entry = next) {
        next = entry->newer;
        if (entry->holders == 0) {
            save_usage(entry, writes);
            destroy(entry);
        }
    }
}

static void let_go(kernel *entry) {
    if (--entry->holders == 0 && entry->replaced.start)
        code_unload(&entry->replaced);
}

/* ---- Promotion ---- */

/* Takes the one that has cost the most, since the queue can be seconds long. */
static kernel *take_hottest(void) {
    kernel **hottest = &to_promote;
    for (kernel **link = &to_promote; *link; link = &(*link)->next_to_promote)
        if ((*link)->total_nanoseconds > (*hottest)->total_nanoseconds)
            hottest = link;
    kernel *entry = *hottest;
    if (entry)
        *hottest = entry->next_to_promote;
    return entry;
}

/* A compiler's message runs to several lines, of which the first with an error says the most. */
static void warn_of_failed_promotion(void) {
    char message[ERROR_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", error_message());
    char *error = strstr(message, "error: ");
    char *last_line = error ? error : message;
    last_line[strcspn(last_line, "\n")] = '\0';
    warn_user("a kernel stays on the slower tcc tier: %s", message);
}

static void promote(kernel *entry) {
    build native;
    jf_status status = build_for_promotion(&entry->request, &native);

    disk_write *writes = NULL;
    bool warn = false;
    pthread_mutex_lock(&lock);
    if (status == JF_OK) {
        save_usage(entry, &writes);
        entry->replaced = entry->current.code;
        entry->current = native;
    } else {
        warn = !promotion_has_failed && !stopping;
        promotion_has_failed = true;
    }
    entry->state = KERNEL_SETTLED;
    let_go(entry);
    pthread_mutex_unlock(&lock);

    disk_submit(writes);
    if (warn)
        warn_of_failed_promotion();
}

static void *promote_in_background(void *unused) {
    (void)unused;
    pthread_mutex_lock(&lock);
    for (kernel *entry; !stopping && (entry = take_hottest());) {
        pthread_mutex_unlock(&lock);
        promote(entry);
        pthread_mutex_lock(&lock);
    }
    promoter.running = false;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void queue_promotion(kernel *entry) {
    if (stopping || !worker_start(&promoter, promote_in_background, "jitfuse-compile")) {
        entry->state = KERNEL_SETTLED;
        return;
    }
    entry->state = KERNEL_PROMOTING;
    entry->holders++;
    entry->next_to_promote = to_promote;
    to_promote = entry;
}

/* ---- Leases ---- */

/* Releases the lock while it builds. Destroys the entry if that fails, and any thread that was
 * waiting then tries for itself, and gets its own message. */
static jf_status finish(kernel *entry) {
    pthread_mutex_unlock(&lock);
    build first;
    jf_status status = build_for_launch(&entry->request, &first);
    pthread_mutex_lock(&lock);
    pthread_cond_broadcast(&progress);
    if (status != JF_OK) {
        destroy(entry);
        return status;
    }
    bool can_promote = first.address.tier == TIER_TCC && entry->request.profile->compiler;
    entry->state = can_promote ? KERNEL_WARMING : KERNEL_SETTLED;
    entry->current = first;
    entry->total_nanoseconds = first.earlier_nanoseconds;
    return JF_OK;
}

static void lend(kernel *entry, kernel_lease *lease) {
    lease->owner = entry;
    lease->isa = entry->current.address.isa;
    lease->settled = entry->state == KERNEL_SETTLED;
    memcpy(lease->stages, entry->current.stages, sizeof lease->stages);
}

static jf_status hold(uint64_t hash, const build_request *request, kernel_lease *lease,
                      disk_write **writes) {
    kernel *entry;
    while ((entry = find(hash, request)) && entry->state == KERNEL_UNFINISHED)
        pthread_cond_wait(&progress, &lock);
    if (entry) {
        entry->holders++;
        leave_order(entry);
        become_newest(entry);
    } else {
        entry = insert(hash, request);
        if (!entry)
            return fail_memory();
        entry->holders++;
        TRY(finish(entry));
        evict(writes);
    }
    lend(entry, lease);
    return JF_OK;
}

jf_status kernel_acquire(const char *key, size_t length, int stage_count, kernel_lease *lease) {
    lease->owner = NULL;
    lease->choice = CHOICE_DEFAULT;
    if (stage_count < 1 || stage_count > KERNEL_MAX_STAGES)
        return fail(JF_ERROR_COMPILE, "a kernel cannot have %d stages", stage_count);
    build_request request = {profile_current(), key, length, stage_count, URGENCY_FOREGROUND};
    if (!request.profile)
        return fail_memory();
    uint64_t hash = XXH3_64bits(key, length);

    disk_write *writes = NULL;
    pthread_mutex_lock(&lock);
    jf_status status = hold(hash, &request, lease, &writes);
    pthread_mutex_unlock(&lock);
    disk_submit(writes);
    return status;
}

jf_status kernel_prepare(const char *key, int stage_count) {
    kernel_lease lease;
    jf_status status = kernel_acquire(key, strlen(key), stage_count, &lease);
    if (lease.owner) {
        pthread_mutex_lock(&lock);
        let_go(lease.owner);
        pthread_mutex_unlock(&lock);
    }
    return status;
}

/* Saturates, since the cache may have any number on record. */
static void add_time(int64_t *total, int64_t nanoseconds) {
    if (nanoseconds > 0 && __builtin_add_overflow(*total, nanoseconds, total))
        *total = INT64_MAX;
}

static void count_uses(kernel *entry, int64_t uses, int64_t nanoseconds) {
    entry->unsaved_uses += uses;
    add_time(&entry->unsaved_nanoseconds, nanoseconds);
    add_time(&entry->total_nanoseconds, nanoseconds);
    if (entry->state == KERNEL_WARMING && entry->total_nanoseconds >= PROMOTION_NANOSECONDS)
        queue_promotion(entry);
}

void kernel_release(kernel_lease *lease, int64_t uses, int64_t nanoseconds) {
    kernel *entry = lease->owner;
    if (!entry)
        return;
    lease->owner = NULL;
    pthread_mutex_lock(&lock);
    count_uses(entry, uses, nanoseconds);
    let_go(entry);
    pthread_mutex_unlock(&lock);
}

bool kernel_renew(kernel_lease *lease, int64_t uses, int64_t nanoseconds) {
    if (pthread_mutex_trylock(&lock) != 0)
        return false;
    count_uses(lease->owner, uses, nanoseconds);
    lend(lease->owner, lease);
    pthread_mutex_unlock(&lock);
    return true;
}

void kernel_choose(kernel_lease *lease, const launch_kind *kind, bool may_try) {
    kernel *entry = lease->owner;
    pthread_mutex_lock(&lock);
    may_try &= lease->settled && entry->total_nanoseconds >= PROMOTION_NANOSECONDS;
    lease->choice = tuner_choose(&entry->current.tuning, kind, may_try);
    pthread_mutex_unlock(&lock);
}

void kernel_judge(const kernel_lease *lease, const launch_kind *kind, bool streamed,
                  int64_t nanoseconds) {
    build *code = &lease->owner->current;
    disk_write *writes = NULL;
    pthread_mutex_lock(&lock);
    if (lease->settled && tuner_record(&code->tuning, kind, lease->choice, streamed, nanoseconds)) {
        char text[TUNER_TEXT_SIZE];
        tuner_write(&code->tuning, text);
        disk_add_tuning(&writes, &code->address, text);
    }
    pthread_mutex_unlock(&lock);
    disk_submit(writes);
}

/* Only libtcc's code is ever replaced. */
code_tier kernel_tier(const char *key, size_t length, stage_function first_stage) {
    uint64_t hash = XXH3_64bits(key, length);
    pthread_mutex_lock(&lock);
    const kernel *entry = buckets[hash % BUCKET_COUNT];
    while (entry && entry->current.stages[0] != first_stage)
        entry = entry->next_in_bucket;
    code_tier tier = entry ? entry->current.address.tier : TIER_TCC;
    pthread_mutex_unlock(&lock);
    return tier;
}

void kernels_wait(void) {
    pthread_mutex_lock(&lock);
    while (promoter.running)
        pthread_cond_wait(&progress, &lock);
    disk_write *writes = save_all_usage();
    pthread_mutex_unlock(&lock);
    disk_submit(writes);
    disk_flush();
}

void kernels_count(jf_statistics *statistics) {
    builds_count(statistics);
}

/* ---- Exit, shutdown and fork ---- */

/* As a destructor, it runs after the host's atexit handlers, which may still compute. The code
 * stays mapped, since other threads may be running it. */
__attribute__((destructor)) static void stop_background_work(void) {
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_mutex_unlock(&lock);
    native_stop();

    pthread_mutex_lock(&lock);
    worker_join(&promoter, &lock);
    disk_write *writes = save_all_usage();
    pthread_mutex_unlock(&lock);
    disk_close(writes);
}

void kernels_close(void) {
    stop_background_work();
    pthread_mutex_lock(&lock);
    for (kernel *entry; (entry = take_hottest());) {
        entry->state = KERNEL_WARMING;
        let_go(entry);
    }
    for (kernel *entry = newest, *next; entry; entry = next) {
        next = entry->older;
        if (entry->holders == 0)
            destroy(entry);
    }
    bool empty = kernel_count == 0;
    stopping = promotion_has_failed = false;
    pthread_mutex_unlock(&lock);
    native_resume();
    disk_reopen();
    if (empty)
        profiles_free();
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

/* The threads that were building and promoting did not come along, and the counts so far are the
 * parent's to save. */
static void after_fork_in_child(void) {
    for (kernel *entry = newest, *next; entry; entry = next) {
        next = entry->older;
        entry->unsaved_uses = entry->unsaved_nanoseconds = 0;
        if (entry->state == KERNEL_UNFINISHED) {
            destroy(entry);
        } else if (entry->state == KERNEL_PROMOTING) {
            entry->state = KERNEL_WARMING;
            let_go(entry);
        }
    }
    to_promote = NULL;
    promoter = (worker){0};
    pthread_cond_init(&progress, NULL);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
