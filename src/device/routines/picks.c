/* Indexes and masks become places, and elements move to or from those. */
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "graph/dtype.h"
#include "graph/layout.h"

enum {
    LEAST_INDEXES_PER_BLOCK = 4 * ROUTINE_THREADS,
    MOST_VERDICTS = 512,
    MOVES_PER_THREAD = 4,
    WIDEST_UNIT = 16,
};

/* A block's. */
typedef struct block_verdict {
    int64_t counted; /* or -1 if an index is bad */
    int64_t first_bad;
} block_verdict;

/* Gives the number of blocks. */
static int64_t launch_reading(workspace *w, const index_reading *r, char *verdicts) {
    const routine_array *x = r->indexes;
    const int item = dtypes[x->dtype].size;
    const bool extends = dtypes[x->dtype].kind == KIND_SIGNED || item == 8;
    route elements = {.size = 1};
    for (int axis = 0; axis < x->rank; axis++)
        route_add(&elements, (route_axis){x->shape[axis], {x->strides[axis]}});
    if (!elements.size)
        return 0;
    const int64_t each = round_up(divide_up(elements.size, MOST_VERDICTS), LEAST_INDEXES_PER_BLOCK);
    const routine_launch launch = {
        "gpu/routines/indexes.jf", .blocks = divide_up(elements.size, each),
        WITH_POINTERS(x->data, r->places, r->classes, verdicts),
        WITH_WORDS(elements.size, each, item, extends ? -1 : ((int64_t)1 << 8 * item) - 1,
                   r->lowest, r->extent, r->ignores, r->ignored, r->adds, r->origin, r->step),
        .route = &elements};
    workspace_launch(w, &launch);
    return launch.blocks;
}

void read_indexes(workspace *w, const index_reading *reading) {
    launch_reading(w, reading, NULL);
}

index_verdict check_indexes(workspace *w, const index_reading *reading) {
    const int kept = w->taken;
    block_verdict each[MOST_VERDICTS];
    char *verdicts = workspace_take(w, MOST_VERDICTS, sizeof *each);
    const int64_t blocks = launch_reading(w, reading, verdicts);
    if (w->status == JF_OK && blocks)
        w->status = device_download(w->device, each, verdicts, blocks * sizeof *each);
    index_verdict all = {0};
    for (int64_t k = 0; w->status == JF_OK && !all.is_bad && k < blocks; k++)
        all =
            (index_verdict){each[k].counted < 0, each[k].first_bad, all.counted + each[k].counted};
    workspace_keep(w, kept);
    return all;
}

/* Turns the route's steps into bytes, and gives the widest unit that all of it is aligned to. */
static int64_t in_units(device_move *move) {
    route *r = &move->route;
    for (int k = 0; k < r->rank; k++)
        for (int array = 0; array < 2; array++)
            r->axes[k].steps[array] *= move->item;
    route_add(r, (route_axis){move->item, {1, 1}});
    route_axis *inner = r->rank ? &r->axes[r->rank - 1] : NULL;
    if (!inner || inner->steps[0] != 1 || inner->steps[1] != 1 || inner->steps[2])
        return 1;
    int64_t bits = WIDEST_UNIT | inner->extent | move->step * move->item |
                   (int64_t)((uintptr_t)move->indexed | (uintptr_t)move->packed);
    for (const route_axis *outer = r->axes; outer < inner; outer++)
        bits |= outer->steps[0] | outer->steps[1];
    const int64_t unit = (int64_t)1 << __builtin_ctzll(bits);
    *inner = (route_axis){inner->extent / unit, {unit, unit}};
    r->size /= unit;
    r->rank -= inner->extent == 1;
    return unit;
}

void move_on_device(workspace *w, device_move *move) {
    if (!move->route.size)
        return;
    const int64_t unit = in_units(move);
    const routine_launch launch = {
        "gpu/routines/move.jf",
        {{"LOADS", .number = MOVES_PER_THREAD}},
        divide_up(move->route.size, (int64_t)MOVES_PER_THREAD * ROUTINE_THREADS),
        WITH_POINTERS(move->indexed, move->packed, move->places, move->mask),
        WITH_WORDS(move->route.size, unit, move->step * move->item, move->to_indexed),
        .route = &move->route};
    workspace_launch(w, &launch);
}

/* As in mask.jf. */
typedef enum mask_result {
    MASK_COUNTS,
    MASK_COORDINATES,
    MASK_PLACES,
    MASK_COMPRESSED,
    MASK_EXPANDED,
} mask_result;

typedef struct mask_pass {
    mask_result wanted;
    char *starts, *results;
    int64_t count;
    const route *spread;
    int64_t origin;

    /* Where elements move at once, and `results` is the packed array. */
    char *indexed;
    int item;
    int64_t packed_step;
} mask_pass;

static int64_t chunks_of(const routine_array *mask) {
    return divide_up(shape_size(mask->rank, mask->shape), MASK_CHUNK);
}

static void pass_over(workspace *w, const routine_array *mask, const mask_pass *pass) {
    const routine_launch launch = {
        "gpu/routines/mask.jf", .blocks = chunks_of(mask),
        WITH_POINTERS(mask->data, pass->starts, pass->results, pass->indexed),
        WITH_WORDS(shape_size(mask->rank, mask->shape), (uintptr_t)mask->data % WIDEST_UNIT == 0,
                   pass->wanted, pass->count, pass->origin, pass->item, pass->packed_step),
        .route = pass->spread};
    workspace_launch(w, &launch);
}

void count_chunks(workspace *w, const routine_array *mask, char *starts) {
    const int kept = w->taken;
    char *counts = workspace_take(w, chunks_of(mask) + 1, sizeof(int64_t));
    pass_over(w, mask, &(mask_pass){MASK_COUNTS, counts, .spread = &(route){.size = 1}});
    sum_prefixes(w, counts, chunks_of(mask), starts);
    workspace_keep(w, kept);
}

void list_coordinates(workspace *w, const routine_array *mask, char *starts, int64_t count,
                      char *coordinates) {
    route axes = {.rank = mask->rank};
    for (int k = 0; k < mask->rank; k++)
        axes.axes[k] = (route_axis){mask->shape[k], {k * count}};
    pass_over(w, mask, &(mask_pass){MASK_COORDINATES, starts, coordinates, count, .spread = &axes});
}

void move_at_mask(workspace *w, device_move *move, const routine_array *mask, const route *spread,
                  int64_t count) {
    const int kept = w->taken;
    mask_pass pass = {MASK_PLACES, workspace_take(w, chunks_of(mask) + 1, sizeof(int64_t)),
                      .count = count, .spread = spread, .item = move->item};
    count_chunks(w, mask, pass.starts);
    const uintptr_t addresses = (uintptr_t)move->indexed | (uintptr_t)move->packed;
    if (move->route.size == count && move->item <= 8 && addresses % move->item == 0) {
        /* Single elements need no list of places, which would be larger than they are. */
        pass.wanted = move->to_indexed ? MASK_EXPANDED : MASK_COMPRESSED;
        pass.results = move->packed, pass.indexed = move->indexed;
        pass.packed_step = move->route.axes[0].steps[1];
        pass_over(w, mask, &pass);
    } else {
        for (int k = 0; k < spread->rank; k++)
            pass.origin -= lesser((spread->axes[k].extent - 1) * spread->axes[k].steps[0], 0);
        pass.results = move->places = workspace_take(w, count, sizeof(int64_t));
        pass_over(w, mask, &pass);
        move->indexed -= pass.origin * move->item;
        move->step = 1;
        move_on_device(w, move);
    }
    workspace_keep(w, kept);
}
