/* Running sums and products. Each runs from first to last, as NumPy's do, so the bits are NumPy's.
 * Threads and vector lanes take different lines along the axis, and never share one. A device
 * shares its lines, and rounds a half only once. */
#include <math.h>
#include <string.h>

#include "api/compose.h"
#include "base/copy.h"
#include "base/numbers.h"
#include "device/routines/routines.h"
#include "order/gradient.h"
#include "runtime/schedule.h"
#include "runtime/threads.h"

enum {
    TASK_ELEMENTS = 1 << 14,
    MIN_TILE_COLUMNS = 64,
    MAX_TILE_COLUMNS = 2048, /* so that the previous row is still in the cache */
};

/* Some columns of some consecutive matrices, whose rows lie `pitch` elements apart. */
typedef struct sheets {
    const char *from;
    char *to;
    int64_t count, rows, columns, pitch;
    int64_t to_step; /* elements from one result to the next */
} sheets;

/* Halves are scanned as floats that are rounded after each step. Adding a power of two pushes the
 * bits that float16 lacks off the end. */
static inline float to_float16(float x) {
    float size = fabsf(x), power;
    if (!(size < 65520))
        return x * INFINITY;
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    bits = (size < 0x1p-14f ? 113 << 23 : bits & 0x7f800000) + (13 << 23);
    memcpy(&power, &bits, sizeof power);
    return copysignf(size + power - power, x);
}

/* A NaN that comes of bfloat16 operands has no low bits to carry. */
static inline float to_bfloat16(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    memcpy(&x, &bits, sizeof x);
    return x;
}

typedef struct complex64 {
    float re, im;
} complex64;

typedef struct complex128 {
    double re, im;
} complex128;

/* Defines a scan of sheets, given a step from the total so far, `a`, and an element, `b`. */
#define SCAN(name, type, ...)                                                                      \
    static inline type name##_step(type a, const char *element) {                                  \
        type b;                                                                                    \
        memcpy(&b, element, sizeof b);                                                             \
        return __VA_ARGS__;                                                                        \
    }                                                                                              \
    static void name(sheets s) {                                                                   \
        const int64_t end = s.rows * s.pitch, size = sizeof(type);                                 \
        type *to = (type *)s.to, total;                                                            \
        for (; s.count--; s.from += end * size, to += s.to_step)                                   \
            if (s.pitch == 1) {                                                                    \
                memcpy(&total, s.from, size);                                                      \
                to[0] = total;                                                                     \
                for (int64_t i = 1; i < end; i++)                                                  \
                    to[i] = total = name##_step(total, s.from + i * size);                         \
            } else {                                                                               \
                memcpy(to, s.from, s.columns *size);                                               \
                for (int64_t row = s.pitch; row < end; row += s.pitch)                             \
                    for (int64_t i = row; i < row + s.columns; i++)                                \
                        to[i] = name##_step(to[i - s.pitch], s.from + i * size);                   \
            }                                                                                      \
    }

#define SCANS(name, type, rounding)                                                                \
    SCAN(sum_##name, type, rounding((a) + (b)))                                                    \
    SCAN(product_##name, type, rounding((a) * (b)))

#define COMPLEX_SCANS(type)                                                                        \
    SCAN(sum_##type, type, (type){a.re + b.re, a.im + b.im})                                       \
    SCAN(product_##type, type, (type){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re})

SCANS(integer, uint64_t, )
SCANS(float16, float, to_float16)
SCANS(bfloat16, float, to_bfloat16)
SCANS(float32, float, )
SCANS(float64, double, )
COMPLEX_SCANS(complex64)
COMPLEX_SCANS(complex128)

static const struct {
    void (*scans[2])(sheets s); /* the sum and the product */
    union {
        uint64_t integer;
        complex64 narrow;
        complex128 wide;
    } one;
} by_dtype[DTYPE_COUNT] = {
    [JF_INT64] = {{sum_integer, product_integer}, {.integer = 1}},
    [JF_UINT64] = {{sum_integer, product_integer}, {.integer = 1}},
    [JF_FLOAT16] = {{sum_float16, product_float16}, {.narrow = {1, 0}}},
    [JF_BFLOAT16] = {{sum_bfloat16, product_bfloat16}, {.narrow = {1, 0}}},
    [JF_FLOAT32] = {{sum_float32, product_float32}, {.narrow = {1, 0}}},
    [JF_FLOAT64] = {{sum_float64, product_float64}, {.wide = {1, 0}}},
    [JF_COMPLEX64] = {{sum_complex64, product_complex64}, {.narrow = {1, 0}}},
    [JF_COMPLEX128] = {{sum_complex128, product_complex128}, {.wide = {1, 0}}},
};

/* The array is a stack of matrices, with the axis down their columns. */
typedef struct scanning {
    void (*scan)(sheets s);
    const routine_array *arrays;
    const void *initial; /* NULL unless it is included */
    int64_t matrices, rows, columns;
    int64_t task_matrices, tile_columns, tiles;
} scanning;

static void scan_tile(void *context, int64_t task, int thread) {
    (void)thread;
    const scanning *job = context;
    int size = dtypes[job->arrays->dtype].size;
    int64_t first = task / job->tiles * job->task_matrices;
    int64_t column = task % job->tiles * job->tile_columns;
    int64_t columns = lesser(job->tile_columns, job->columns - column);
    int64_t count = lesser(job->task_matrices, job->matrices - first);
    int64_t to_step = (job->rows + (job->initial != NULL)) * job->columns;
    char *to = job->arrays[1].data + (first * to_step + column) * size;
    if (job->initial) {
        for (int64_t k = 0; k < columns; k++)
            copy_strided(to + k * size, to_step * size, job->initial, 0, count, size);
        to += job->columns * size;
    }
    if (job->rows)
        job->scan((sheets){job->arrays[0].data + (first * job->rows * job->columns + column) * size,
                           to, count, job->rows, columns, job->columns, to_step});
}

static jf_status run_scan(const routine_array *arrays, const int64_t *arguments) {
    static const complex128 zero;
    int axis = (int)arguments[SCAN_AXIS];
    bool product = arguments[SCAN_PRODUCT];
    scanning job = {.scan = by_dtype[arguments[SCAN_DTYPE]].scans[product],
                    .arrays = arrays,
                    .matrices = shape_size(axis, arrays->shape),
                    .rows = arrays->shape[axis],
                    .columns = shape_size(arrays->rank - axis - 1, arrays->shape + axis + 1)};
    if (arrays[1].shape[axis] > job.rows)
        job.initial = product ? (const void *)&by_dtype[arguments[SCAN_DTYPE]].one : &zero;

    int threads = schedule_threads(2 * (double)shape_size(arrays[1].rank, arrays[1].shape));
    int64_t share = divide_up(job.columns, divide_up(threads, job.matrices));
    job.tile_columns = lesser(round_up(share, MIN_TILE_COLUMNS), MAX_TILE_COLUMNS);
    job.tiles = divide_up(job.columns, job.tile_columns);
    job.task_matrices = divide_up(TASK_ELEMENTS, arrays[1].shape[axis] * job.columns);
    threads_run(threads, divide_up(job.matrices, job.task_matrices) * job.tiles, scan_tile, &job);
    return JF_OK;
}

static jf_status queue_scan(device_id device, const routine_array *arrays,
                            const int64_t *arguments) {
    const int axis = (int)arguments[SCAN_AXIS];
    device_scan job = scan_along(arrays, axis);
    job.form = arguments[SCAN_PRODUCT] ? SCAN_OF_PRODUCTS : SCAN_OF_SUMS;
    job.results = arrays[1].data;
    job.has_initial = arrays[1].shape[axis] > job.rows;
    workspace w = {.device = device};
    scan_on_device(&w, &job);
    return workspace_end(&w);
}

static jf_var scan(jf_var x, int given_axis, bool include_initial, bool product) {
    static const routine scanners[] = {{.name = "cumulative_sum",
                                        .run = run_scan,
                                        .gradient = cumulative_sum_gradient,
                                        .run_on_device = queue_scan},
                                       {.name = "cumulative_prod",
                                        .run = run_scan,
                                        .gradient = cumulative_prod_gradient,
                                        .run_on_device = queue_scan}};
    array_facts facts;
    int axis;
    CHECK_OR_REFUSE(facts_of(x, &facts));
    CHECK_OR_REFUSE(facts_axis("scan", &facts, facts.rank, given_axis, &axis));
    if (__builtin_add_overflow(facts.shape[axis], include_initial, &facts.shape[axis]))
        return REFUSAL(JF_ERROR_VALUE, "scan: axis %d is too long for an initial value", axis);
    dtype_kind kind = dtypes[facts.dtype].kind;
    jf_dtype dtype = kind == KIND_UNSIGNED                      ? JF_UINT64
                     : kind == KIND_SIGNED || kind == KIND_BOOL ? JF_INT64
                                                                : facts.dtype;
    jf_code_output output = {dtype_widened(dtype), facts.rank, facts.shape};
    int64_t arguments[SCAN_ARGUMENT_COUNT] = {dtype, product, axis};
    jf_var input = output.dtype == facts.dtype ? x : jf_astype(x, output.dtype), result;
    apply_routine(
        &(routine_call){&scanners[product], 1, 1, &output, SCAN_ARGUMENT_COUNT, arguments}, &input,
        &result);
    return output.dtype == dtype ? result : jf_astype(result, dtype);
}

jf_var jf_cumulative_sum(jf_var x, int axis, bool include_initial) {
    COMPOSE("cumulative_sum", scan(x, axis, include_initial, false), x);
}

jf_var jf_cumulative_prod(jf_var x, int axis, bool include_initial) {
    COMPOSE("cumulative_prod", scan(x, axis, include_initial, true), x);
}
