/* Every kernel for sums of products, whichever the planner would choose, against plain loops. Small
 * whole numbers make each sum exact. The argument names the device. */
#include <complex.h>

#include "base/numbers.h"
#include "core/support.h"
#include "device/linear/linear.h"
#include "device/linear/sums.h"
#include "graph/dtype.h"

static device_id device;

typedef struct array {
    jf_dtype dtype;
    int64_t count, bytes;
    char *host, *there;
} array;

static double complex element_of(jf_dtype dtype, const char *data, int64_t at) {
    switch (dtype) {
    case JF_INT32:
        return ((const int32_t *)data)[at];
    case JF_INT64:
        return (double)((const int64_t *)data)[at];
    case JF_FLOAT32:
        return ((const float *)data)[at];
    case JF_FLOAT64:
        return ((const double *)data)[at];
    case JF_COMPLEX64:
        return ((const float complex *)data)[at];
    default:
        return ((const double complex *)data)[at];
    }
}

static array random_array(jf_dtype dtype, int64_t count) {
    array made = {dtype, count, count * dtypes[dtype].size, NULL, NULL};
    made.host = allocate(made.bytes);
    const jf_dtype part = dtype_of_parts(dtype);
    for (int64_t at = 0; at < made.bytes; at += dtypes[part].size) {
        const int64_t value = random_below(7) - 3;
        const uint64_t bits =
            dtype_is_float(part) ? dtype_float_bits(part, (double)value) : (uint64_t)value;
        memcpy(made.host + at, &bits, dtypes[part].size);
    }
    made.there = device_take(device, made.bytes);
    CHECK(made.there && device_upload(device, made.there, made.host, made.bytes) == JF_OK);
    return made;
}

static void drop(array x) {
    free(x.host);
    device_give(device, x.there);
}

/* Where one index of each kind leads. */
typedef struct place {
    int64_t a, b, c, at[SPATIAL_AXES];
} place;

static place moved(place from, const digit *digits, int count, int64_t number) {
    for (int d = 0; d < count; number /= digits[d++].extent) {
        const int64_t value = number % digits[d].extent;
        from.a += value * digits[d].a;
        from.b += value * digits[d].b;
        from.c += value * digits[d].c;
        if (d < SPATIAL_AXES)
            from.at[d] += value * digits[d].reach;
    }
    return from;
}

static int64_t extent_of(const digit *digits, int count) {
    return count ? digits->extent * extent_of(digits + 1, count - 1) : 1;
}

static double complex sum_at(const sums *work, const array *a, const array *b, place result) {
    double complex sum = 0;
    for (int64_t k = 0; k < extent_of(work->terms, 1 + work->spatial); k++) {
        const place p = moved(result, work->terms, 1 + work->spatial, k);
        bool inside = true;
        for (int d = 0; d < work->spatial; d++)
            inside &= (uint64_t)(work->starts[d] + p.at[d]) < (uint64_t)work->limits[d];
        if (inside)
            sum += element_of(a->dtype, a->host, p.a) *
                   element_of(b->dtype, b->host, work->b_origin + p.b);
    }
    return sum;
}

/* What lies between the results must stay as it was. Slices are compared by their sum. */
static void check_sums(sums work, const sums_plan *plan, const int64_t *counts) {
    const int64_t slices = greater(work.slices, 1), rows = work.rows.extent;
    const int64_t batches = extent_of(work.batches, work.stack);
    array a = random_array(work.dtype, counts[0]), b = random_array(work.dtype, counts[1]);
    array c = random_array(work.dtype, slices * counts[2]);
    array bias = random_array(work.dtype, batches * rows);
    work.a = a.there;
    work.b = b.there;
    work.c = c.there;
    work.bias = work.spatial ? bias.there : NULL;
    char *got = allocate(c.bytes);
    if (launch_sums(device, &work, plan) != JF_OK ||
        device_download(device, got, c.there, c.bytes) != JF_OK)
        CHECK_CONTAINS(jf_last_error(), "no failure");

    double complex *want = allocate(counts[2] * sizeof *want);
    for (int64_t at = 0; at < counts[2]; at++)
        want[at] = element_of(c.dtype, c.host, at);
    for (int64_t line = 0; line < batches * rows; line++) {
        place row = moved((place){0}, work.batches, work.stack, line / rows);
        row = moved(row, &work.rows, 1, line % rows);
        for (int64_t column = 0; column < extent_of(work.columns, 1 + work.spatial); column++) {
            const place p = moved(row, work.columns, 1 + work.spatial, column);
            want[p.c] = sum_at(&work, &a, &b, p) + (work.adds ? want[p.c] : 0) +
                        (work.bias ? element_of(bias.dtype, bias.host, line) : 0);
        }
    }
    for (int64_t at = 0; at < c.count; at++)
        want[at % counts[2]] -= element_of(c.dtype, got, at);
    int64_t wrong = 0;
    for (int64_t at = 0; at < counts[2]; at++)
        wrong += want[at] != 0;
    if (wrong)
        fprintf(stderr, "%s, tile %d by %d\n", dtypes[c.dtype].name,
                plan->tile ? plan->tile->rows : 0, plan->tile ? plan->tile->columns : 0);
    CHECK(wrong == 0);
    free(want);
    free(got);
    drop(a);
    drop(b);
    drop(c);
    drop(bias);
}

/* One product, or two small ones with one b. Each bit of `form` is a choice: of a's order, b's
 * order, and whether to add to a result that has gaps. */
static void check_matrices(jf_dtype dtype, sums_plan plan, int form, int64_t rows, int64_t columns,
                           int64_t depth) {
    const bool a_down = form & 1, b_down = form & 2, adds = form & 4;
    const int64_t c_step = columns + adds, count = rows * columns < 200 ? 2 : 1;
    const sums work = {
        .dtype = dtype,
        .adds = adds,
        .stack = 1,
        .batches = {{count, rows * depth, 0, rows * c_step, 0}},
        .rows = {rows, .a = a_down ? depth : 1, .c = c_step},
        .columns = {{columns, .b = b_down ? depth : 1, .c = 1}},
        .terms = {{depth, .a = a_down ? 1 : rows, .b = b_down ? 1 : columns}},
        .a_along_depth = a_down,
        .b_along_depth = b_down,
        .slices = adds ? 0 : 1 + (plan.parts > 2),
    };
    plan.parts = adds ? 1 : plan.parts;
    check_sums(work, &plan,
               (int64_t[]){count * rows * depth, depth * columns, count * rows * c_step});
}

/* Two images of 2 channels and 5 by 7, under a padded window of 3 by 3 that strides down. */
static void check_windows(jf_dtype dtype, sums_plan plan, int64_t filters, bool b_down) {
    const sums work = {
        .dtype = dtype,
        .stack = 1,
        .spatial = 2,
        .batches = {{.extent = 1}},
        .rows = {filters, .a = 18, .c = 21},
        .columns = {{7, 0, 1, 1, 1}, {3, 0, 14, 7, 2}, {2, 0, 70, filters * 21, 0}},
        .terms = {{3, 1, 1, 0, 1}, {3, 3, 7, 0, 1}, {2, 9, 35, 0, 0}},
        .b_origin = -8,
        .starts = {-1, -1},
        .limits = {7, 5},
        .a_along_depth = true,
        .b_along_depth = b_down,
        .slices = 1,
    };
    check_sums(work, &plan, (int64_t[]){filters * 18, 140, filters * 42});
}

static const jf_dtype kernel_dtypes[] = {JF_FLOAT32, JF_COMPLEX128, JF_FLOAT64,
                                         JF_INT32,   JF_COMPLEX64,  JF_INT64};

/* Each tile meets each size of element. */
static void every_tile_multiplies_matrices(void) {
    int form = 0;
    for (int k = 0; k < BLOCK_SHAPES; k++) {
        const block_shape *tile = &block_shapes[k];
        for (const jf_dtype *dtype = kernel_dtypes; dtype < kernel_dtypes + (k ? 3 : 6); dtype++) {
            if (!block_shape_suits(tile, *dtype))
                continue;
            const sums_plan plan = {tile, .parts = 1, .wide = form % 5 == 4};
            check_matrices(*dtype, plan, form++, tile->rows - 1, tile->columns - 1, k ? 5 : 35);
        }
    }
}

/* More rows of tiles than one band has, and parts of which the last is empty. */
static void tiles_cover_a_large_result(void) {
    check_matrices(JF_FLOAT32, (sums_plan){block_shapes, .parts = 1}, 1, 260, 36, 4);
    for (int form = 0; form < 4; form++)
        check_matrices(JF_FLOAT32, (sums_plan){block_shapes, .parts = 2 + form / 2 * 2}, form, 12,
                       8, 40);
}

static void every_tile_takes_windows(void) {
    for (int k = 0; k < BLOCK_SHAPES; k++) {
        const sums_plan plan = {&block_shapes[k], .parts = k ? 1 : 2, .wide = k == 1};
        check_windows(k == 2 ? JF_FLOAT64 : JF_FLOAT32, plan, block_shapes[k].rows - 1, k % 2);
    }
}

static void teams_of_every_size(void) {
    for (int k = 0; k < 18; k++) {
        const sums_plan plan = {NULL, k / 2, k % 2, .parts = 1 << k % 3, .wide = k % 5 == 4};
        check_matrices(kernel_dtypes[k % COUNT(kernel_dtypes)], plan, k, k < 8 ? 5 : 1,
                       k < 8 ? 7 : 2, k < 8 ? 21 : 300);
    }
    check_windows(JF_FLOAT32, (sums_plan){NULL, 2, true, .parts = 2}, 3, true);
    check_windows(JF_FLOAT64, (sums_plan){NULL, 0, false, .parts = 1, .wide = true}, 3, false);
}

/* A product inside larger arrays, in two shares of its depth. */
static void check_accumulation(jf_dtype dtype, int64_t rows, int64_t columns) {
    const int64_t half = 20, step = 48, item = dtypes[dtype].size;
    array a = random_array(dtype, step * step), b = random_array(dtype, step * step);
    array c = random_array(dtype, step * step);
    char *here = allocate(c.bytes), *there = allocate(c.bytes);
    memcpy(here, c.host, c.bytes);
    for (int64_t k = 0; k < 2 * half; k += half) {
        product part = {dtype, rows, columns, half, .c_step = step * item, .adds = k > 0};
        part.a = (matrix){a.host + k * item, step * item, item};
        part.b = (matrix){b.host + k * step * item, step * item, item};
        part.c = here;
        CHECK(host_multiply(&part) == JF_OK);
        part.a.data = a.there + k * item;
        part.b.data = b.there + k * step * item;
        part.c = c.there;
        CHECK(device_multiply(device, &part) == JF_OK);
    }
    CHECK(device_download(device, there, c.there, c.bytes) == JF_OK);
    const sums whole = {.terms = {{2 * half, .a = 1, .b = step}}};
    int64_t wrong = 0;
    for (int64_t at = 0; at < c.count; at++) {
        const double complex want =
            at / step < rows && at % step < columns
                ? sum_at(&whole, &a, &b, (place){.a = at / step * step, .b = at % step})
                : element_of(dtype, c.host, at);
        wrong += element_of(dtype, here, at) != want || element_of(dtype, there, at) != want;
    }
    CHECK(wrong == 0);
    free(here);
    free(there);
    drop(a);
    drop(b);
    drop(c);
}

static void a_product_adds_to_its_result(void) {
    static const char *const libraries[] = {"tiled", "onednn", "cblas"};
    for (int k = 0; k < COUNT(libraries); k++) {
        set_option("matmul", libraries[k]);
        check_accumulation(k == 2 ? JF_COMPLEX64 : JF_FLOAT32, 29, 31);
    }
    set_option("matmul", NULL);
    check_accumulation(JF_FLOAT32, 1, 31);
    check_accumulation(JF_FLOAT32, 29, 1);
}

static void divisors_are_exact(void) {
    for (int round = 0; round < 100000; round++) {
        const int64_t value = 1 + random_below((int64_t)1 << round % 32) % INT32_MAX;
        const int64_t inverse = divisor_of(value).inverse, last = INT32_MAX / value * value;
        for (const int64_t *n = (int64_t[]){0, value - 1, value, last - 1, last, INT32_MAX, -1};
             *n >= 0; n++)
            CHECK(*n * (uint32_t)inverse >> (inverse >> 32) == *n / value);
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || !device_parse(argv[1], &device) || !device_open(device)) {
        fprintf(stderr, "needs a device: %s\n", jf_last_error());
        return 1;
    }
    RUN(divisors_are_exact);
    RUN(every_tile_multiplies_matrices);
    RUN(tiles_cover_a_large_result);
    RUN(every_tile_takes_windows);
    RUN(teams_of_every_size);
    RUN(a_product_adds_to_its_result);
    return finish();
}
