/* How a group runs on a device.
 *
 * A pass is one launch. A group is one pass if each block of threads can take some slabs through
 * all the stages; otherwise each stage is one, with more to merge a reduction's parts or to
 * scatter.
 *
 *   narrow.c    does without float64 where a device lacks it, if that changes no bit
 *   passes.c    cuts a group into passes
 *   loops.c     orders a stage's axes, and picks its template and how it moves memory
 *   scatter.c   makes a scatter's passes
 *   teams.c     shares a reduction out among threads
 *   structs.c   finds arrays of structs, and trials.c times the ways to move them
 *   key.c       writes a pass's key, and expands ops/gpu/fused/ from one
 *   launch.c    packs its words and launches it
 *
 * No choice changes a bit, and none depends on the device, but for narrowing and trials. */
#ifndef JF_DEVICE_FUSED_PASS_H
#define JF_DEVICE_FUSED_PASS_H

#include "device/fused/fused.h"

enum {
    /* Below this many elements a launch costs more than its work, so a formula has one kernel for
     * every shape and stride. */
    FEWEST_SPECIALISED = 1 << 15,

    /* Up to this rank a kernel is for one rank. A higher one is room for any rank within it. */
    MOST_UNROLLED = 4,

    VECTOR_BYTES = 16,
    TILE_EDGE = 32,
    MAX_FIELDS = 16,
    SCATTER_ARRAYS = 4,
};

/* A stage's words start with these; a map has only those before WORD_PARTS. Then come its scalars,
 * each operand's offset, how far each moves back for a block if temporaries are held, and a row of
 * the table for each axis: AXIS_WORDS, and each operand's stride. */
#define EACH_LOOP_WORD(X)                                                                          \
    X(UNITS)        /* of the kept axes */                                                         \
    X(SHARE)        /* units to a block */                                                         \
    X(LANES)        /* the lane axis's extent; a scatter's targets */                              \
    X(LENGTH)       /* units of the reduced axes; the extent across tiles; a scatter's values */   \
    X(KEPT)         /* the ranks */                                                                \
    X(SPAN)         /* units in a block of chains, or in a scatter's run */                        \
    X(PARTS)        /* how many blocks share a result, each leaving a partial one */               \
    X(REDUCED)      /* the other rank */                                                           \
    X(ROUNDS)       /* of one part */                                                              \
    X(TEAM_BITS)    /* the logarithm of a team's size */                                           \
    X(HALF_BITS)    /* that of the members who share a block of chains */                          \
    X(MEMBER_SHIFT) /* that of the distance between two members */

#define X(NAME) WORD_##NAME,
enum {
    EACH_LOOP_WORD(X) LOOP_WORDS,
    AXIS_WORDS = 3, /* the extent in units, and the multiplier and shift that divide by it */
};
#undef X

/* Each is a template. */
typedef enum loop_kind {
    LOOP_MAP,
    LOOP_TILES,
    LOOP_REDUCE,
    LOOP_RUNS,
    LOOP_SEGMENTS,
} loop_kind;

typedef enum struct_form {
    STRUCTS_PLAIN,
    STRUCTS_VECTOR,
    STRUCTS_SHUFFLED,
    STRUCT_FORMS
} struct_form;

/* A stage as a kernel runs it. */
typedef struct loop {
    const stage *nest;
    loop_kind kind;
    bool general; /* for any shape and strides */

    /* The accesses, then for each reduction its values, and its positions if it is paired. */
    int operand_count;
    stage_access *operands;
    step_class *steps;

    /* Axes of the stage, innermost first: the kept ones and then the reduced. -1 pads. */
    int kept, reduced;
    int8_t axes[JF_MAX_DIMS + 2];
    int lane_axis;

    int width;  /* elements in a unit, along the lane axis */
    int copies; /* units that a thread loads at once */
    bool rows;  /* the lane axis is reduced */
    bool late;  /* see reduce.jf */
    int depth;  /* of the stack of rounds */

    int pack_count;
    stage_pack packs[STAGE_MAX_PACKS]; /* `spread` is the struct's size */

    int64_t words[LOOP_WORDS];
} loop;

typedef struct pass {
    int64_t blocks;
    int threads;
    int64_t held_slabs; /* of a block, if it holds the temporaries in shared memory; or 0 */
    int held_bytes;
    bool wide; /* needs 64-bit indexes */
    int loop_count;
    loop *loops;
    int unsorted; /* of LOOP_SEGMENTS: the targets, whose sort gives its second and third operands
                   */
    struct pass *next;
} pass;

/* The group's arrays, and then scratch. */
typedef struct work_array {
    char *data; /* NULL if it is still to be taken, and so will be aligned */
    int64_t bytes;
    bool taken;      /* from the pool, for this work */
    int64_t held_at; /* in bytes, within shared memory; or -1 */
} work_array;

typedef struct work {
    arena *memory;
    const group *g;
    struct_form form;
    bool forced; /* by fused_force */
    bool has_structs;
    int array_count;
    work_array *arrays;
    pass *first, **end;
} work;

/* May put a copy in place of the group. Fails if it needs float64 and the device has none. */
jf_status narrow_for(device_id device, arena *memory, const group **g);

/* Fills in what follows `forced`. `data` may be NULL. */
jf_status passes_make(work *all, char *const *data);

/* Gives the number of a new scratch array. */
int work_add_array(work *all, int64_t count, int item);

/* These add the passes of one stage. */
jf_status passes_add_stage(work *all, const stage *nest);
jf_status passes_add_scatter(work *all, const stage *nest);

/* Starts a pass for a stage of one axis, whose template needs no table. The caller sets its words,
 * and then finishes it with the units that a block takes. */
jf_status passes_add_line(work *all, const stage *nest, loop_kind kind, pass **added);
void passes_finish_loop(work *all, pass *p, int64_t share);

/* ---- Loops ---- */

static inline int64_t loop_extent(const loop *run, int axis) {
    return axis < 0 ? 1 : run->nest->extents[axis];
}

static inline int64_t stride_of(const stage_access *access, int axis) {
    return axis < 0 ? 0 : access->strides[axis];
}

/* Whether its strides say which memory it touches. */
static inline bool is_direct(const stage_access *access) {
    return access->array != NO_ARRAY && !access->roams;
}

/* The logarithm, rounded up. */
static inline int bits_for(int64_t count) {
    return count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
}

/* Lists the stage's operands, and nothing more. */
jf_status loop_open(const work *all, const stage *nest, loop *run);

/* Chooses all but the words from WORD_SHARE on. `slabs` is how many of the group's a block takes,
 * or 0 if the stage has a pass to itself. Gives false if that would waste the memory's bandwidth.
 */
bool loop_choose(work *all, loop *run, bool general, int64_t slabs);

/* Row `row` of the table's extent, in units. */
int64_t loop_units(const loop *run, int row);

/* The part of that which makes units into vectors, where every access allows it. */
void loop_choose_width(const work *all, loop *run, int64_t slabs);

bool loop_is_wide(const loop *run);

/* The ranks that the key has room for. */
int loop_room(const loop *run, int rank);

/* Sets a reduction's words. `merging` is for partial results, which are combined in pairs. */
void teams_choose(loop *run, int threads, bool may_split, bool merging);

/* Makes packs of a map's structs, if the form at hand moves them together. */
void structs_choose(work *all, loop *run);

/* ---- Trials ---- */

/* The form for a launch of work with structs, which may be on trial. If so, `timed` is set. */
typedef struct form_turn {
    struct_form form;
    bool timed;
} form_turn;

/* `key` is that of the shuffled form, whose row in the cache keeps the verdict. */
form_turn trials_choose(device_id device, const char *key);
void trials_record(device_id device, const char *key, struct_form form, int64_t nanoseconds);

/* For tests: every launch takes this form and is specialised however small it is, until the form
 * is STRUCT_FORMS again. */
void fused_force(struct_form form);

/* ---- Keys ---- */

int loop_word_count(const pass *p, const loop *run);

/* NULL after a failure. */
const char *pass_key(const work *all, const pass *p);

#endif
