/* Runs a grid: its blocks from the last to the first, and each block's warps one after another from
 * barrier to barrier. Lanes that have parted run in groups, the least advanced first.
 *
 * It faults where a card would, and also where a card might silently go wrong: at a shuffle or a
 * barrier that some threads miss, and at a race in shared memory. */
#include "ptx.h"

#include <fenv.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define ALL_LANES 0xffffffffU

enum {
    POISON = 0xcd,
    SEVERAL = -1,
};

typedef enum access {
    READS,
    WRITES,
    UPDATES, /* atomically */
    ACCESS_KINDS,
} access;

/* Who has touched a byte of shared memory since the last barrier: a thread plus 1, or SEVERAL. */
typedef struct touches {
    uint32_t era;
    int16_t by[ACCESS_KINDS];
} touches;

typedef struct warp {
    row *rows;
    int first_thread;
    int at[LANES];
    uint32_t live, waiting;
} warp;

typedef struct grid {
    const program *code;
    char *spaces[SPACE_COUNT];
    touches *touched;
    uint32_t era;
    warp *warps;
    int warp_count;
    jmp_buf escape;
    nv_status error;
} grid;

_Noreturn static void fault(grid *g, const warp *w, const instruction *in, int lane,
                            nv_status error, const char *what) {
    fprintf(stderr, "stand-in: %s, by thread %d of block %d, at %s in line %d of the PTX\n", what,
            w->first_thread + lane, (int)w->rows[ROW_BLOCK][0], in->name, in->line);
    g->error = error;
    longjmp(g->escape, 1);
}

/* ---- Memory ---- */

static bool races(grid *g, size_t offset, size_t bytes, int thread, access how) {
    int16_t self = (int16_t)(thread + 1);
    for (touches *t = g->touched + offset; bytes--; t++) {
        if (t->era != g->era)
            *t = (touches){.era = g->era};
        for (access other = 0; other < ACCESS_KINDS; other++)
            if (t->by[other] && t->by[other] != self && (other != how || how == WRITES))
                return true;
        t->by[how] = (int16_t)(t->by[how] && t->by[how] != self ? SEVERAL : self);
    }
    return false;
}

static char *locate(grid *g, const warp *w, const instruction *in, int lane, size_t bytes,
                    access how) {
    uint64_t address = w->rows[in->base][lane] + in->offset;
    address = in->base_bits == 32 ? (uint32_t)address : address;
    if (address & (bytes - 1))
        fault(g, w, in, lane, NV_CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access");
    uint64_t where = address / SPACE_BYTES, offset = address % SPACE_BYTES;
    int thread = w->first_thread + lane;
    char *found = NULL;
    if (where >= SPACE_COUNT)
        found = device_bytes(address, bytes);
    else if (offset + bytes <= g->code->sizes[where] && (how == READS || where <= SPACE_LOCAL))
        found = g->spaces[where] + offset + (where == SPACE_LOCAL) * g->code->sizes[where] * thread;
    if (!found)
        fault(g, w, in, lane, NV_CUDA_ERROR_ILLEGAL_ADDRESS, "a stray access");
    if (where == SPACE_SHARED && races(g, offset, bytes, thread, how))
        fault(g, w, in, lane, NV_CUDA_ERROR_LAUNCH_FAILED, "a race in shared memory");
    return found;
}

/* With a constant size, each copy is one move. */
static void copy_item(void *to, const void *from, size_t item) {
    if (item == 4)
        memcpy(to, from, 4);
    else if (item == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, item);
}

static void transfer(grid *g, warp *w, const instruction *in, uint32_t lanes) {
    size_t item = in->type.bits / 8;
    access how = in->does == DO_LOAD ? READS : WRITES;
    EACH_LANE(lane, lanes) {
        char *memory = locate(g, w, in, (int)lane, item * in->count, how);
        for (int k = 0; k < in->count; k++, memory += item) {
            uint64_t *value = &w->rows[in->operands[k]][lane], loaded = 0;
            if (how == WRITES) {
                copy_item(memory, value, item);
            } else {
                copy_item(&loaded, memory, item);
                *value = extended(loaded, in->type);
            }
        }
    }
}

static uint64_t updated(const instruction *in, uint64_t old, uint64_t a, uint64_t b) {
    if (in->type.kind != 'u' && in->type.kind != 'b')
        misuse("no instruction %s", in->name);
    a = extended(a, in->type);
    return instruction_has(in, "add")    ? old + a
           : instruction_has(in, "min")  ? (a < old ? a : old)
           : instruction_has(in, "max")  ? (a > old ? a : old)
           : instruction_has(in, "or")   ? old | a
           : instruction_has(in, "and")  ? old & a
           : instruction_has(in, "exch") ? a
           : instruction_has(in, "cas")  ? (old == a ? b : old)
                                         : (misuse("no instruction %s", in->name), 0);
}

static void update(grid *g, warp *w, const instruction *in, uint32_t lanes) {
    size_t item = in->type.bits / 8;
    EACH_LANE(lane, lanes) {
        char *memory = locate(g, w, in, (int)lane, item, UPDATES);
        uint64_t old = 0;
        copy_item(&old, memory, item);
        uint64_t value =
            updated(in, old, w->rows[in->operands[1]][lane], w->rows[in->operands[2]][lane]);
        copy_item(memory, &value, item);
        w->rows[in->operands[0]][lane] = old;
    }
}

static void copy_local(const grid *g, const warp *w, const instruction *in, uint32_t lanes) {
    EACH_LANE(lane, lanes) {
        char *own = g->spaces[SPACE_LOCAL] + g->code->sizes[SPACE_LOCAL] * (w->first_thread + lane);
        memcpy(own + w->rows[in->operands[0]][lane] % SPACE_BYTES,
               own + w->rows[in->operands[1]][lane] % SPACE_BYTES, in->count);
    }
}

/* ---- Warps ---- */

static void shuffle(warp *w, const instruction *in) {
    row values;
    memcpy(values, w->rows[in->operands[1]], sizeof values);
    for (int lane = 0; lane < LANES; lane++) {
        REQUIRE((uint32_t)w->rows[in->operands[3]][lane] == LANES - 1);
        REQUIRE((uint32_t)w->rows[in->operands[4]][lane] == ALL_LANES);
        w->rows[in->operands[0]][lane] = values[w->rows[in->operands[2]][lane] % LANES];
        w->rows[in->second_result][lane] = 1;
    }
}

static void compute(const instruction *in, row *rows, uint32_t lanes) {
    if (in->rounding != FE_TONEAREST)
        fesetround(in->rounding);
    in->compute(in, rows, lanes);
    if (in->rounding != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

static uint32_t chosen_lanes(const warp *w, const instruction *in, uint32_t lanes) {
    if (!in->guard && in->does != DO_BRANCH_IF)
        return lanes;
    uint32_t chosen = 0;
    EACH_LANE(lane, lanes) {
        bool passes = (w->rows[in->guard][lane] & 1) == in->guard_is;
        bool matches = in->does != DO_BRANCH_IF ||
                       (uint32_t)w->rows[in->operands[1]][lane] == (uint32_t)in->offset;
        chosen |= (uint32_t)(passes && matches) << lane;
    }
    return chosen;
}

static void place(warp *w, uint32_t lanes, int at) {
    EACH_LANE(lane, lanes) {
        w->at[lane] = at;
    }
}

static uint32_t lanes_at(const warp *w, uint32_t among, int at) {
    uint32_t found = 0;
    EACH_LANE(lane, among) {
        found |= (uint32_t)(w->at[lane] == at) << lane;
    }
    return found;
}

static int least_place(const warp *w, uint32_t among) {
    int least = INT_MAX;
    EACH_LANE(lane, among) {
        least = w->at[lane] < least ? w->at[lane] : least;
    }
    return least;
}

/* Sends the chosen lanes elsewhere, or makes them wait or end. */
static void divert(warp *w, const instruction *in, int at, uint32_t chosen) {
    if (in->does == DO_EXIT)
        w->live &= ~chosen;
    if (in->does == DO_SHUFFLE || in->does == DO_BARRIER)
        w->waiting |= chosen;
    EACH_LANE(lane, chosen) {
        uint64_t *way_back = &w->rows[in->operands[0]][lane];
        if (in->does == DO_BRANCH)
            *way_back = at + 1;
        w->at[lane] = in->does == DO_RETURN                               ? (int)*way_back
                      : in->does == DO_BRANCH || in->does == DO_BRANCH_IF ? in->target
                                                                          : at;
    }
    if (in->does == DO_SHUFFLE && lanes_at(w, w->waiting, at) == ALL_LANES) {
        shuffle(w, in);
        w->waiting = 0;
        place(w, ALL_LANES, at + 1);
    }
}

/* Runs lanes that are together, until they part or catch up with others at `limit`. */
static void run_group(grid *g, warp *w, uint32_t lanes, int at, int limit) {
    for (; at != limit; at++) {
        const instruction *in = &g->code->instructions[at];
        uint32_t chosen = chosen_lanes(w, in, lanes);
        if (!chosen)
            continue;
        if (in->does == DO_COMPUTE) {
            compute(in, w->rows, chosen);
        } else if (in->does == DO_LOAD || in->does == DO_STORE) {
            transfer(g, w, in, chosen);
        } else if (in->does == DO_ATOMIC) {
            update(g, w, in, chosen);
        } else if (in->does == DO_COPY) {
            copy_local(g, w, in, chosen);
        } else if (in->does == DO_TRAP) {
            fault(g, w, in, __builtin_ctz(chosen), NV_CUDA_ERROR_LAUNCH_FAILED, "a trap");
        } else {
            place(w, lanes & ~chosen, at + 1);
            divert(w, in, at, chosen);
            return;
        }
    }
    place(w, lanes, at);
}

static void run_warp(grid *g, warp *w) {
    for (uint32_t ready; (ready = w->live & ~w->waiting);) {
        int at = least_place(w, ready);
        uint32_t lanes = lanes_at(w, ready, at);
        run_group(g, w, lanes, at, least_place(w, ready & ~lanes));
    }
}

/* ---- Blocks ---- */

/* False if every thread has ended. */
static bool pass_barrier(grid *g) {
    const warp *first = g->warps;
    while (first < g->warps + g->warp_count && !first->waiting)
        first++;
    if (first == g->warps + g->warp_count)
        return false;
    int at = least_place(first, first->waiting);
    const instruction *in = &g->code->instructions[at];
    for (warp *w = g->warps; w < g->warps + g->warp_count; w++) {
        uint32_t missing = ~lanes_at(w, w->waiting, at);
        if (missing && (in->does == DO_BARRIER || w == first))
            fault(g, w, in, __builtin_ctz(missing), NV_CUDA_ERROR_LAUNCH_FAILED,
                  in->does == DO_BARRIER ? "a barrier missed" : "a shuffle missed");
        w->waiting = 0;
        place(w, ALL_LANES, at + 1);
    }
    return true;
}

static void fill(row lanes, uint64_t value, uint64_t step) {
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = value + step * lane;
}

static void run_block(grid *g, unsigned block) {
    memset(g->spaces[SPACE_SHARED], POISON, g->code->sizes[SPACE_SHARED]);
    for (warp *w = g->warps; w < g->warps + g->warp_count; w++) {
        fill(w->rows[ROW_BLOCK], block, 0);
        w->live = ALL_LANES;
        place(w, ALL_LANES, g->code->entry);
    }
    do {
        g->era++;
        for (int k = 0; k < g->warp_count; k++)
            run_warp(g, &g->warps[block % 2 ? k : g->warp_count - 1 - k]);
    } while (pass_barrier(g));
}

static void run_blocks(grid *g, unsigned blocks) {
    if (setjmp(g->escape))
        return;
    for (unsigned block = blocks; block--;)
        run_block(g, block);
}

nv_status program_run(const program *code, unsigned blocks, int threads, char *parameters) {
    grid g = {
        .code = code,
        .spaces = {[SPACE_SHARED] = obtain(code->sizes[SPACE_SHARED]),
                   [SPACE_LOCAL] = obtain(code->sizes[SPACE_LOCAL] * threads),
                   [SPACE_PARAMETERS] = parameters,
                   [SPACE_TABLES] = code->tables},
        .touched = obtain(code->sizes[SPACE_SHARED] * sizeof(touches)),
        .warps = obtain(threads / LANES * sizeof(warp)),
        .warp_count = threads / LANES,
    };
    row *rows = obtain(sizeof(row) * code->row_count * g.warp_count);
    for (int k = 0; k < g.warp_count; k++) {
        warp *w = &g.warps[k];
        *w = (warp){.rows = rows + (size_t)k * code->row_count, .first_thread = k * LANES};
        fill(w->rows[ROW_LANE], 0, 1);
        fill(w->rows[ROW_THREAD], w->first_thread, 1);
        fill(w->rows[ROW_THREADS], threads, 0);
        fill(w->rows[ROW_BLOCKS], blocks, 0);
        for (size_t i = 0; i < code->constant_count; i++)
            fill(w->rows[code->constants[i].row], code->constants[i].value, 0);
    }

    /* A card knows nothing of the host's floating-point mode. */
    fenv_t hosts;
    fegetenv(&hosts);
    fesetenv(FE_DFL_ENV);
    run_blocks(&g, blocks);
    fesetenv(&hosts);

    free(rows);
    free(g.warps);
    free(g.touched);
    free(g.spaces[SPACE_SHARED]);
    free(g.spaces[SPACE_LOCAL]);
    return g.error;
}
