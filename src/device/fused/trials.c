/* Finds the fastest way to move a kernel's structs, from the times of the program's own launches.
 *
 * Once a kernel has shown that it is used again and again, each form has a turn of a few launches,
 * which wait for the device. The shortest counts, since a compile or any noise only adds time. */
#include <string.h>

#include "base/fork.h"
#include "device/fused/pass.h"
#include "device/state.h"
#include "runtime/builds.h"
#include "runtime/tuning.h"

enum {
    LAUNCHES_BEFORE_TRIAL = 16,
    REMEMBERED = 64,
};

typedef struct contest {
    store_hash hash;
    device_id device;
    bool decided;
    struct_form winner;
    int launches, timed;
    int64_t shortest[STRUCT_FORMS];
} contest;

static const char *const verdicts[STRUCT_FORMS] = {"structs: plain accesses\n",
                                                   "structs: vectors\n", "structs: shuffles\n"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static contest contests[REMEMBERED];
static unsigned next_replaced;

HOLD_ACROSS_FORK(lock)

static contest *find(device_id device, store_hash hash) {
    for (contest *one = contests; one < contests + REMEMBERED; one++)
        if (one->device == device && memcmp(&one->hash, &hash, sizeof hash) == 0)
            return one;
    return NULL;
}

static bool find_address(device_id device, const char *key, disk_address *address) {
    open_device *locked = device_lock(device);
    return locked && device_unlock(locked, device_address(locked, key, address)) == JF_OK;
}

static void read_verdict(const char *key, contest *fresh) {
    disk_address address;
    if (!find_address(fresh->device, key, &address))
        return;
    store_identity own = disk_identity(&address);
    store_rows found = disk_find(address.directory, address.hash, key);
    for (const store_row *row = found.rows; row < found.rows + found.count; row++) {
        for (int form = 0; form < STRUCT_FORMS; form++) {
            if (row->tuning && !strcmp(row->tuning, verdicts[form]) &&
                !strcmp(row->identity.tier, own.tier) &&
                !strcmp(row->identity.target, own.target)) {
                fresh->decided = true;
                fresh->winner = form;
            }
        }
    }
    store_rows_free(&found);
}

static void write_verdict(device_id device, const char *key, struct_form winner) {
    disk_address address;
    disk_write *writes = NULL;
    if (find_address(device, key, &address))
        disk_add_tuning(&writes, &address, verdicts[winner]);
    disk_submit(writes);
}

form_turn trials_choose(device_id device, const char *key) {
    contest fresh = {build_hash(key, strlen(key)), device, .winner = STRUCTS_VECTOR};
    pthread_mutex_lock(&lock);
    contest *one = find(device, fresh.hash);
    if (!one) {
        pthread_mutex_unlock(&lock);
        read_verdict(key, &fresh);
        pthread_mutex_lock(&lock);
        one = find(device, fresh.hash);
    }
    if (!one)
        *(one = &contests[next_replaced++ % REMEMBERED]) = fresh;
    form_turn turn = {one->winner, false};
    if (one->launches < LAUNCHES_BEFORE_TRIAL)
        one->launches++;
    else if (!one->decided)
        turn = (form_turn){one->timed / TURN_LAUNCHES, true};
    pthread_mutex_unlock(&lock);
    return turn;
}

void trials_record(device_id device, const char *key, struct_form form, int64_t nanoseconds) {
    store_hash hash = build_hash(key, strlen(key));
    pthread_mutex_lock(&lock);
    contest *one = find(device, hash);
    bool ends = false;
    if (one && !one->decided && (int)form == one->timed / TURN_LAUNCHES) {
        if (!one->shortest[form] || nanoseconds < one->shortest[form])
            one->shortest[form] = nanoseconds;
        ends = one->decided = ++one->timed == STRUCT_FORMS * TURN_LAUNCHES;
    }
    for (int other = 0; ends && other < STRUCT_FORMS; other++)
        if (one->shortest[other] < one->shortest[one->winner])
            one->winner = other;
    struct_form winner = ends ? one->winner : form;
    pthread_mutex_unlock(&lock);
    if (ends)
        write_verdict(device, key, winner);
}
