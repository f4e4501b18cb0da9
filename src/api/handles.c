/* Handles, scopes and error values.
 *
 * A handle is a slot's generation, never 0, above its index. A scope is a slot too, at the head of
 * a ring of the slots that it owns. An error value has generation 0, and holds a serial number
 * above its status; the serial number finds its message while that is among the latest. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/recording.h"
#include "api/runtime.h"
#include "base/error.h"
#include "runtime/settings.h"

enum {
    STATUS_BITS = 8,
    SERIAL_MASK = (1 << (32 - STATUS_BITS)) - 1,
    REMEMBERED_ERRORS = 64,
};

typedef struct slot {
    uint32_t generation;
    uint32_t previous, next; /* in its ring, which may be itself alone; `next` links free slots */
    uint32_t outer;          /* of a scope */
    int outer_device;        /* and the choice that its end restores */
    var *var;                /* NULL for a scope or a free slot */
} slot;

/* Slot 0 is never used, so 0 means none. */
static slot *slots;
static uint32_t slot_count = 1, slot_room, first_free;
static _Thread_local uint32_t innermost_scope;
static _Thread_local int chosen_device = NO_DEVICE_CHOSEN;

static uint32_t first_generation = 1; /* above any from before the latest shutdown */
static atomic_uint shutdowns;
static _Thread_local unsigned shutdowns_seen;

static char messages[REMEMBERED_ERRORS][ERROR_MESSAGE_SIZE];
static uint32_t error_ids[REMEMBERED_ERRORS], error_count;

/* The error that this thread is passing on, which needs no new number. */
static _Thread_local uint32_t passed_error;

jf_var error_value(void) {
    uint32_t id = passed_error, index = (id >> STATUS_BITS) % REMEMBERED_ERRORS;
    if (!id || error_ids[index] != id || (id & ((1 << STATUS_BITS) - 1)) != error_status() ||
        strcmp(messages[index], error_message()) != 0) {
        id = (++error_count & SERIAL_MASK) << STATUS_BITS | error_status();
        index = error_count % REMEMBERED_ERRORS;
        error_ids[index] = id;
        stpcpy(messages[index], error_message());
    }
    return (jf_var){id};
}

static bool is_error_value(jf_var handle) {
    uint64_t status = handle.id & ((1 << STATUS_BITS) - 1);
    return handle.id >> 32 == 0 && status != JF_OK && status <= JF_ERROR_CLUSTER;
}

static void pass_on(uint32_t id) {
    uint32_t index = (id >> STATUS_BITS) % REMEMBERED_ERRORS;
    passed_error = id;
    fail(id & ((1 << STATUS_BITS) - 1), "%s",
         error_ids[index] == id ? messages[index]
                                : "an operand came from a call that failed long ago");
}

static slot *find_slot(uint64_t id) {
    uint32_t index = (uint32_t)id;
    return index && index < slot_count && slots[index].generation == id >> 32 ? &slots[index]
                                                                              : NULL;
}

var *find_var(jf_var handle) {
    const slot *found = find_slot(handle.id);
    if (found && found->var)
        return found->var;
    if (is_error_value(handle))
        pass_on((uint32_t)handle.id);
    else
        fail(JF_ERROR_HANDLE,
             "stale or invalid handle: the array was released, its scope has ended, "
             "or it never existed");
    return NULL;
}

var *resolve(jf_var handle) {
    var *x = find_var(handle);
    if (x && !var_is_weak(x))
        leaf_device = x->cell->node->device;
    return x && cell_recording ? recording_substitute(x) : x;
}

/* A shutdown ends every thread's scopes. Each call comes here as it enters. */
static void catch_up(void) {
    unsigned now = atomic_load_explicit(&shutdowns, memory_order_relaxed);
    if (shutdowns_seen != now) {
        shutdowns_seen = now;
        innermost_scope = 0;
        chosen_device = NO_DEVICE_CHOSEN;
    }
}

void handles_close(void) {
    for (uint32_t index = 1; index < slot_count; index++) {
        var_free(slots[index].var);
        if (slots[index].generation >= first_generation && slots[index].generation < UINT32_MAX)
            first_generation = slots[index].generation + 1;
    }
    free(slots);
    slots = NULL;
    slot_count = 1;
    slot_room = first_free = 0;
    shutdowns++;
}

void choose_device(int device) {
    catch_up();
    chosen_device = device;
}

device_id device_for_new_arrays(void) {
    catch_up();
    return chosen_device == NO_DEVICE_CHOSEN ? settings_device() : (device_id)chosen_device;
}

jf_status reserve_handles(int count) {
    if (slot_count + (uint64_t)count <= slot_room)
        return JF_OK;
    runtime_note_use();
    uint64_t room = 2 * (slot_count + (uint64_t)count) + 256;
    slot *grown = room <= UINT32_MAX ? realloc(slots, room * sizeof *grown) : NULL;
    if (!grown)
        return fail_memory();
    slots = grown;
    slot_room = (uint32_t)room;
    return JF_OK;
}

static uint32_t take_slot(void) {
    uint32_t index = first_free;
    if (index) {
        first_free = slots[index].next;
    } else if (reserve_handles(1) == JF_OK) {
        index = slot_count++;
        slots[index] = (slot){.generation = first_generation};
    } else {
        return 0;
    }
    slots[index].previous = slots[index].next = index;
    return index;
}

static uint64_t id_of(uint32_t index) {
    return (uint64_t)slots[index].generation << 32 | index;
}

static void leave_ring(uint32_t index) {
    slot *s = &slots[index];
    slots[s->previous].next = s->next;
    slots[s->next].previous = s->previous;
    s->previous = s->next = index;
}

/* A slot whose generations have run out is retired. */
static void free_slot(uint32_t index) {
    slot *s = &slots[index];
    leave_ring(index);
    var_free(s->var);
    s->var = NULL;
    if (++s->generation) {
        s->next = first_free;
        first_free = index;
    }
}

static void join_ring(uint32_t index, uint32_t scope) {
    if (!scope)
        return;
    slots[index].previous = scope;
    slots[index].next = slots[scope].next;
    slots[slots[scope].next].previous = index;
    slots[scope].next = index;
}

void move_outside(jf_var handle, jf_scope scope) {
    leave_ring((uint32_t)handle.id);
    join_ring((uint32_t)handle.id, slots[(uint32_t)scope.id].outer);
}

jf_var handle_for(var *x) {
    uint32_t index = take_slot();
    if (!index) {
        var_free(x);
        return error_value();
    }
    slots[index].var = x;
    join_ring(index, innermost_scope);
    return (jf_var){id_of(index)};
}

int64_t count_handles_from(uint32_t recording) {
    int64_t count = 0;
    for (uint32_t index = 1; index < slot_count; index++) {
        const var *x = slots[index].var;
        count += x && x->cell && x->cell->recording == recording;
    }
    return count;
}

jf_status jf_check(jf_var x) {
    enter();
    return leave(find_var(x) ? JF_OK : error_status());
}

const char *jf_last_error(void) {
    return error_message();
}

jf_var jf_keep(jf_var x) {
    enter();
    if (find_var(x))
        leave_ring((uint32_t)x.id);
    else
        x = error_value();
    leave(JF_OK);
    return x;
}

jf_status jf_release(jf_var x) {
    if (!x.id || is_error_value(x))
        return JF_OK;
    enter();
    if (!find_var(x))
        return leave(error_status());
    free_slot((uint32_t)x.id);
    return leave(JF_OK);
}

jf_scope jf_scope_begin(void) {
    enter();
    uint32_t index = take_slot();
    jf_scope scope = {index ? id_of(index) : 0};
    if (index) {
        slots[index].outer = innermost_scope;
        slots[index].outer_device = chosen_device;
        innermost_scope = index;
    }
    leave(JF_OK);
    return scope;
}

jf_status jf_scope_end(jf_scope scope) {
    enter();
    uint32_t index = innermost_scope;
    while (index && id_of(index) != scope.id)
        index = slots[index].outer;
    if (!index)
        return leave(fail(JF_ERROR_HANDLE, "scope_end: the scope is not open on this thread"));
    for (uint32_t ended = 0; ended != index;) {
        ended = innermost_scope;
        innermost_scope = slots[ended].outer;
        chosen_device = slots[ended].outer_device;
        while (slots[ended].next != ended)
            free_slot(slots[ended].next);
        free_slot(ended);
    }
    return leave(JF_OK);
}
