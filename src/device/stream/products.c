/* A tile is a rectangle of one result. On the device it takes a step for each stretch of the depth,
 * with a panel of each operand. Tiles run along the shorter side first, so that side's panels come
 * round again, and as many of them as fit stay on the device. */
#include "device/stream/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/copy.h"
#include "base/error.h"
#include "base/numbers.h"
#include "device/linear/linear.h"
#include "runtime/interrupt.h"
#include "runtime/launch.h"
#include "runtime/trace.h"

enum {
    /* Multiply-adds in one product, below which a launch would cost more than the work. */
    SMALLEST_STREAMED = 1 << 18,

    LARGEST_BUFFER = 64 << 20,
    SIDE_GRAIN = 128, /* kernels and libraries like multiples of this */
};

enum {
    ROWS,
    COLUMNS,
    DEPTH,
    AXES
};

typedef struct kept_panel {
    char *data;
    bool sent;
} kept_panel;

typedef struct tiled_product {
    device_id device;
    product_stack stack;
    int64_t item;
    int64_t extents[AXES], sides[AXES], counts[AXES]; /* the depth is that of one slice */
    int inner;                                        /* ROWS or COLUMNS: the shorter */
    int64_t kept_count;
    kept_panel *kept;
} tiled_product;

static int64_t panel_bytes(const tiled_product *p, int axis) {
    return round_up(p->sides[axis] * p->sides[DEPTH] * p->item, DEVICE_ALIGNMENT);
}

static int64_t input_bytes(const tiled_product *p) {
    return panel_bytes(p, ROWS) + panel_bytes(p, COLUMNS);
}

static int64_t output_bytes(const tiled_product *p) {
    return p->sides[ROWS] * p->sides[COLUMNS] * p->item;
}

static int64_t tile_count(const tiled_product *p) {
    return p->stack.slices * p->stack.count * p->counts[ROWS] * p->counts[COLUMNS];
}

static void shorten(tiled_product *p, int axis) {
    int64_t side = p->sides[axis], grain = SIDE_GRAIN;
    while (grain > 1 && 2 * grain > side)
        grain /= 2;
    p->sides[axis] = round_up(divide_up(side, 2), grain);
    p->counts[axis] = divide_up(p->extents[axis], p->sides[axis]);
}

/* Square tiles move the least for their work, and the depth's stretch has no effect on that. */
static void choose_sides(tiled_product *p, int64_t room) {
    for (int axis = 0; axis < AXES; axis++) {
        p->sides[axis] = p->extents[axis];
        p->counts[axis] = 1;
    }
    for (;;) {
        int longer = p->sides[ROWS] >= p->sides[COLUMNS] ? ROWS : COLUMNS;
        int longest =
            2 * p->sides[DEPTH] > p->sides[longer] && p->sides[DEPTH] > 1 ? DEPTH : longer;
        double panels = (double)(p->sides[ROWS] + p->sides[COLUMNS]) * (double)p->sides[DEPTH];
        bool fits = panels * (double)p->item <= LARGEST_BUFFER &&
                    output_bytes(p) <= LARGEST_BUFFER &&
                    slots_bytes(input_bytes(p)) + slots_bytes(output_bytes(p)) <= room;
        if (tile_count(p) < FEWEST_TILES && p->sides[longer] > SIDE_GRAIN)
            shorten(p, longer);
        else if (!fits && p->sides[longest] > 1)
            shorten(p, longest);
        else
            return;
    }
}

static int64_t take_digit(int64_t *number, int64_t base) {
    int64_t digit = *number % base;
    *number /= base;
    return digit;
}

/* In the host's memory, over the whole depth of its slice. */
static product part_for(const tiled_product *p, int64_t tile) {
    const product_stack *stack = &p->stack;
    product part = stack->first;
    int64_t at[2];
    int outer = p->inner == ROWS ? COLUMNS : ROWS;
    at[p->inner] = take_digit(&tile, p->counts[p->inner]) * p->sides[p->inner];
    at[outer] = take_digit(&tile, p->counts[outer]) * p->sides[outer];
    part.c += (tile * part.rows + at[ROWS]) * part.c_step + at[COLUMNS] * p->item;
    for (const stack_axis *axis = stack->axes; axis < stack->axes + stack->rank; axis++) {
        int64_t place = take_digit(&tile, axis->extent);
        part.a.data += place * axis->a_step;
        part.b.data += place * axis->b_step;
    }
    int64_t slice = tile, depth = part.depth / stack->slices, k = slice * depth;
    part.rows = lesser(part.rows - at[ROWS], p->sides[ROWS]);
    part.columns = lesser(part.columns - at[COLUMNS], p->sides[COLUMNS]);
    part.depth = slice == stack->slices - 1 ? part.depth - k : depth;
    part.a.data += at[ROWS] * part.a.row_step + k * part.a.column_step;
    part.b.data += k * part.b.row_step + at[COLUMNS] * part.b.column_step;
    return part;
}

static jf_status on_host(void *self, int64_t tile) {
    const tiled_product *p = self;
    int64_t began = trace_begin();
    product part = part_for(p, tile);
    TRY(host_multiply(&part));
    if (p->stack.absorbing && !interrupt_poll())
        absorb_into_zeros(&part, p->stack.absorbing);
    if (began)
        trace_span("launch", "matmul tile", began, clock_nanoseconds() - began,
                   (const trace_detail[]){{"tile", NULL, tile}, {0}});
    return JF_OK;
}

/* A panel that is not kept is only sent more often, so a full device is no failure here. An eighth
 * of the room is left, since the driver and its libraries take memory too. */
static jf_status keep_panels(void *self) {
    tiled_product *p = self;
    int64_t room, bytes = panel_bytes(p, p->inner);
    TRY(stream_room(p->device, &room));
    if (p->stack.slices * p->stack.count > 1 || tile_count(p) == p->counts[p->inner])
        return JF_OK;
    int64_t count = lesser(p->counts[p->inner] * p->counts[DEPTH],
                           room / 8 * 7 / (int64_t)pool_block_size(bytes));
    if (!(p->kept = calloc(count + 1, sizeof *p->kept)))
        return fail_memory();
    while (p->kept_count < count && (p->kept[p->kept_count].data = device_take(p->device, bytes)))
        p->kept_count++;
    return JF_OK;
}

/* Replaces a panel of the host's with its dense copy at `to`, which lies the same way. With no
 * `pinned` memory to go through, the copy is there already. */
static jf_status send_panel(pipeline *line, matrix *panel, int64_t rows, int64_t columns,
                            int64_t item, char *pinned, char *to) {
    const matrix from = *panel;
    bool turned = from.row_step == item && from.column_step != item;
    int64_t lines = turned ? columns : rows, length = turned ? rows : columns;
    *panel = turned ? (matrix){to, item, length * item} : (matrix){to, length * item, item};
    if (!pinned)
        return JF_OK;
    for (int64_t k = 0; k < lines; k++)
        copy_strided(pinned + k * length * item, item,
                     from.data + k * (turned ? from.column_step : from.row_step),
                     turned ? item : from.column_step, length, (int)item);
    return pipeline_send(line, to, pinned, lines * length * item);
}

static jf_status queue_step(tiled_product *p, pipeline *line, product *step, int64_t panel) {
    const slot *input = pipeline_step(line);
    if (!input)
        return error_status();
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        int64_t at = axis == ROWS ? 0 : panel_bytes(p, ROWS);
        char *pinned = input->on_host + at, *to = input->on_device + at;
        if (axis == p->inner && panel < p->kept_count) {
            pinned = p->kept[panel].sent ? NULL : pinned;
            to = p->kept[panel].data;
            p->kept[panel].sent = true;
        }
        TRY(axis == ROWS
                ? send_panel(line, &step->a, step->rows, step->depth, p->item, pinned, to)
                : send_panel(line, &step->b, step->depth, step->columns, p->item, pinned, to));
    }
    return device_multiply(p->device, step);
}

static jf_status on_device(void *self, pipeline *line, int64_t tile, char *output) {
    tiled_product *p = self;
    const product part = part_for(p, tile);
    int64_t panel = tile % p->counts[p->inner] * p->counts[DEPTH];
    for (int64_t k = 0; k < part.depth; k += p->sides[DEPTH]) {
        product step = part;
        step.depth = lesser(part.depth - k, p->sides[DEPTH]);
        step.a.data += k * part.a.column_step;
        step.b.data += k * part.b.row_step;
        step.c = output;
        step.c_step = part.columns * p->item;
        step.adds = k > 0;
        TRY(queue_step(p, line, &step, panel++));
    }
    return JF_OK;
}

static void collect(void *self, int64_t tile, const char *output) {
    const tiled_product *p = self;
    product part = part_for(p, tile);
    int64_t row_bytes = part.columns * p->item;
    for (int64_t row = 0; row < part.rows; row++)
        memcpy(part.c + row * part.c_step, output + row * row_bytes, row_bytes);
    if (p->stack.absorbing)
        absorb_into_zeros(&part, p->stack.absorbing);
}

jf_status stream_product(device_id device, const group *g, char *const *data) {
    tiled_product p = {.device = device};
    routine_array arrays[3];
    const int64_t *arguments = routine_arrays(g, data, arrays);
    describe_stack(&p.stack, arrays, arguments);
    const product *first = &p.stack.first;
    if ((double)first->rows * (double)first->columns * (double)first->depth < SMALLEST_STREAMED)
        return launch(g, data);
    TRY(device_check_dtype(device, first->dtype));
    p.item = dtypes[first->dtype].size;
    p.extents[ROWS] = first->rows;
    p.extents[COLUMNS] = first->columns;
    p.extents[DEPTH] = first->depth / p.stack.slices + first->depth % p.stack.slices;
    p.inner = first->rows < first->columns ? ROWS : COLUMNS;
    int64_t room;
    TRY(stream_room(device, &room));
    choose_sides(&p, room);

    char key[64];
    snprintf(key, sizeof key, "matmul %s\ntile 2^%d\n", dtypes[first->dtype].code,
             63 - __builtin_clzll(lesser(p.sides[ROWS], p.sides[COLUMNS])));
    tiled_job job = {
        &p,      device,      key,       tile_count(&p), input_bytes(&p), output_bytes(&p),
        on_host, keep_panels, on_device, collect};
    jf_status status = share_tiles(&job);
    while (p.kept_count)
        device_give(device, p.kept[--p.kept_count].data);
    free(p.kept);
    return status;
}
