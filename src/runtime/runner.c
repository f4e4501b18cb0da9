/* Runs a prepared plan. A runner has all that one run needs: kernels, arrangements, scalars and the
 * workspace. The plan keeps one idle, and a thread that finds none makes another. */
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/numbers.h"
#include "device/fused/fused.h"
#include "runtime/launch.h"
#include "runtime/memory.h"
#include "runtime/placement.h"
#include "runtime/prepared.h"
#include "runtime/settings.h"

enum {
    /* A kernel that may yet be promoted reports its time, and looks for new code, this often. */
    RENEWAL_NANOSECONDS = 250 * 1000,

    /* Reading the clock costs as much as a short kernel does, so only some of its runs are timed.
     */
    SHORT_NANOSECONDS = 2000,
    SHORT_RUNS_PER_TIMING = 16,

    FRUGAL_BYTES = 128 << 10,
};

typedef struct ready_step {
    group g; /* with scalars of its own */
    kernel_lease lease;
    arrangement how;
    char **data;
    int64_t uses, nanoseconds; /* not yet reported */
    int64_t latest;            /* the time of the last run that was timed */
} ready_step;

typedef struct runner {
    arena memory;
    uint64_t settings;
    int step_count;
    ready_step *steps;
    int64_t scratch_bytes;
    char *workspace; /* the scratch, and then the plan's arrays */
    int block_count;
    device_block *blocks;
} runner;

static void give_blocks(runner *r) {
    for (device_block *block = r->blocks; block < r->blocks + r->block_count; block++) {
        give_on(block->device, block->data);
        block->data = NULL;
    }
}

static jf_status take_blocks(runner *r, const prepared *p) {
    for (const place *each = p->places; each; each = each->next) {
        if (each->kind != PLACE_WORK || !each->device || each->shares)
            continue;
        device_block *block = &r->blocks[each->where];
        block->device = each->device;
        if (!block->data && !(block->data = take_on(each->device, each->bytes)))
            return error_status();
    }
    return JF_OK;
}

static void destroy(runner *r) {
    if (!r)
        return;
    for (ready_step *s = r->steps; s < r->steps + r->step_count; s++)
        kernel_release(&s->lease, s->uses, s->nanoseconds);
    memory_give(r->workspace);
    give_blocks(r);
    arena memory = r->memory;
    arena_free(&memory);
}

static jf_status get_ready(runner *r, ready_step *ready, const step *s) {
    ready->g = *s->g;
    for (stage *nest = ready->g.stages; s->patches && nest < ready->g.stages + s->g->stage_count;
         nest++) {
        unsigned long *own = arena_take(&r->memory, nest->scalar_count, sizeof *own);
        if (!own)
            return JF_ERROR_MEMORY;
        nest->scalars = memcpy(own, nest->scalars, nest->scalar_count * sizeof *own);
    }
    if (!(ready->data = arena_take(&r->memory, s->g->array_count, sizeof *ready->data)))
        return JF_ERROR_MEMORY;
    if (s->g->device)
        return s->g->calls ? JF_OK : fused_prepare(s->g->device, s->g);
    TRY(launch_acquire(&ready->g, &ready->lease));
    arrange(&ready->how, &ready->g, &ready->lease, NULL);
    r->scratch_bytes =
        greater(r->scratch_bytes, round_up(ready->how.scratch_bytes, VECTOR_ALIGNMENT));
    return JF_OK;
}

static runner *new_runner(const prepared *p) {
    arena memory = {0};
    runner *r = settings_check() == JF_OK ? arena_take(&memory, 1, sizeof *r) : NULL;
    if (!r)
        return NULL;
    *r = (runner){.memory = memory, .settings = settings_generation()};
    r->steps = arena_take(&r->memory, p->step_count, sizeof *r->steps);
    r->blocks = arena_take(&r->memory, p->device_blocks, sizeof *r->blocks);
    r->block_count = r->blocks ? p->device_blocks : 0;
    bool ready = r->steps && r->blocks;
    for (; ready && r->step_count < p->step_count; r->step_count++)
        ready = get_ready(r, &r->steps[r->step_count], &p->steps[r->step_count]) == JF_OK;
    if (ready)
        return r;
    destroy(r);
    return NULL;
}

static void put_back(prepared *p, runner *r) {
    destroy(atomic_exchange_explicit(&p->idle, r, memory_order_acq_rel));
}

static runner *take_runner(prepared *p) {
    runner *r = atomic_exchange_explicit(&p->idle, NULL, memory_order_acq_rel);
    if (!r || r->settings != settings_generation()) {
        destroy(r);
        r = new_runner(p);
    }
    if (r && ((!r->workspace && !(r->workspace = memory_take(r->scratch_bytes + p->work_bytes))) ||
              (r->block_count && take_blocks(r, p) != JF_OK))) {
        put_back(p, r);
        return NULL;
    }
    return r;
}

static char *work_memory(const runner *r, const place *p) {
    return p->device ? r->blocks[p->where].data : r->workspace + r->scratch_bytes + p->where;
}

static void bind(const runner *r, ready_step *ready, const step *s, const void *const *inputs,
                 void *const *outputs) {
    for (int k = 0; k < s->g->array_count; k++) {
        const place *p = s->places[k];
        if (!p)
            continue;
        ready->data[k] = p->kind == PLACE_INPUT    ? (char *)inputs[p->where]
                         : p->kind == PLACE_OUTPUT ? outputs[p->where]
                         : p->kind == PLACE_WORK   ? work_memory(r, p)
                         : p->constant             ? p->constant->data
                                                   : NULL;
    }
    if (!s->patches)
        return;
    float_mode saved = float_mode_enter();
    for (const patch *each = s->patches; each; each = each->next) {
        union {
            uint64_t bits;
            double real;
        } word;
        memcpy(&word, (const char *)inputs[each->input] + each->word * sizeof word, sizeof word);
        ready->g.stages[each->stage].scalars[each->scalar] =
            each->dtype == JF_UINT64 ? word.bits : dtype_float_bits(each->dtype, word.real);
    }
    float_mode_leave(saved);
}

/* Streaming stores depend on how this run's outputs are aligned. */
static jf_status run_arranged(const runner *r, ready_step *ready) {
    if (ready->g.device)
        return launch(&ready->g, ready->data);
    if (!ready->how.streams)
        return launch_arranged(&ready->how, ready->data, r->workspace);
    arrangement how;
    arrange(&how, &ready->g, &ready->lease, ready->data);
    return launch_arranged(&how, ready->data, r->workspace);
}

static jf_status run_step(const runner *r, ready_step *ready) {
    bool warming = ready->lease.owner && !ready->lease.settled;
    bool timed =
        warming && (ready->latest > SHORT_NANOSECONDS || ready->uses % SHORT_RUNS_PER_TIMING == 0);
    int64_t began = timed ? clock_nanoseconds() : 0;
    TRY(run_arranged(r, ready));
    if (timed)
        ready->latest = clock_nanoseconds() - began;
    ready->uses++;
    ready->nanoseconds += ready->latest;
    if (warming && ready->nanoseconds >= RENEWAL_NANOSECONDS &&
        kernel_renew(&ready->lease, ready->uses, ready->nanoseconds)) {
        ready->uses = ready->nanoseconds = 0;
        arrange(&ready->how, &ready->g, &ready->lease, NULL);
    }
    return JF_OK;
}

jf_status prepared_warm(prepared *p) {
    runner *r = take_runner(p);
    if (!r)
        return error_status();
    put_back(p, r);
    return JF_OK;
}

jf_status prepared_run(prepared *p, const void *const *inputs, void *const *outputs, bool frugal) {
    runner *r = take_runner(p);
    if (!r)
        return error_status();
    jf_status status = JF_OK;
    for (int k = 0; k < p->step_count && status == JF_OK; k++) {
        bind(r, &r->steps[k], &p->steps[k], inputs, outputs);
        status = run_step(r, &r->steps[k]);
    }
    if (frugal && r->scratch_bytes + p->work_bytes > FRUGAL_BYTES) {
        memory_give(r->workspace);
        r->workspace = NULL;
    }
    if (frugal)
        give_blocks(r);
    put_back(p, r);
    return status;
}

void prepared_cool(prepared *p) {
    put_back(p, NULL);
}
