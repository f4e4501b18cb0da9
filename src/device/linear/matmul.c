/* Stacks of matrix products: by cuBLAS if it takes them, and otherwise as sums of products. */
#include "base/error.h"
#include "base/numbers.h"
#include "device/cuda/linear.h"
#include "device/linear/linear.h"
#include "device/linear/sums.h"
#include "graph/dtype.h"

enum {
    /* A call of the library takes one axis of a stack. Several calls must each be worth a launch,
     * with so many multiply-adds. */
    CALL_WORK = 1 << 26
};

/* Whether a matrix's neighbours in memory lie along its depth. */
static bool is_along_depth(int64_t lines, int64_t line_step, int64_t term_step) {
    return lines == 1 || !line_step || (term_step && magnitude(term_step) < magnitude(line_step));
}

static int64_t span_along(const digit *d) {
    return (d->extent - 1) * greater(magnitude(d->a), greater(magnitude(d->b), d->c));
}

/* Axes that go on where the one before ends are one digit. */
static void add_batches(sums *work, digit next) {
    digit *last = work->stack ? &work->batches[work->stack - 1] : NULL;
    work->span += span_along(&next);
    if (last && next.a == last->extent * last->a && next.b == last->extent * last->b)
        last->extent *= next.extent;
    else
        work->batches[work->stack++] = next;
}

static void describe_sums(sums *work, const product_stack *stack) {
    const product *p = &stack->first;
    const int64_t item = dtypes[p->dtype].size;
    *work = (sums){
        .dtype = p->dtype,
        .a = p->a.data,
        .b = p->b.data,
        .c = p->c,
        .adds = p->adds,
        .absorbing = stack->absorbing,
        .rows = {p->rows, .a = p->a.row_step / item, .c = p->c_step / item},
        .columns = {{p->columns, .b = p->b.column_step / item, .c = 1}},
        .terms = {{p->depth, .a = p->a.column_step / item, .b = p->b.row_step / item}},
        .a_along_depth = is_along_depth(p->rows, p->a.row_step, p->a.column_step),
        .b_along_depth = is_along_depth(p->columns, p->b.column_step, p->b.row_step),
        .slices = stack->slices,
    };
    work->span = span_along(&work->rows) + span_along(work->columns) + span_along(work->terms);
    int64_t c_step = p->rows * work->rows.c;
    for (const stack_axis *axis = stack->axes; axis < stack->axes + stack->rank; axis++) {
        add_batches(work,
                    (digit){axis->extent, axis->a_step / item, axis->b_step / item, c_step, 0});
        c_step *= axis->extent;
    }
}

static jf_status offer(device_id device, const sums *work, const product_stack *stack,
                       bool *taken) {
    const product *p = &stack->first;
    const int64_t item = dtypes[p->dtype].size;
    const digit one = {.extent = 1}, *longest = &one;
    for (const digit *d = work->batches; d < work->batches + work->stack; d++)
        longest = d->extent > longest->extent ? d : longest;
    const int64_t calls = stack->count / longest->extent;
    *taken = calls == 1 ||
             (double)(longest->extent * p->rows * p->columns) * (double)p->depth >= CALL_WORK;
    for (int64_t call = 0; call < calls && *taken; call++) {
        cuda_product wanted = {
            .dtype = p->dtype,
            .result = p->dtype,
            .batches = longest->extent,
            .rows = p->rows,
            .columns = p->columns,
            .depth = p->depth,
            .a = {(char *)p->a.data, longest->a * item, p->a.row_step, p->a.column_step},
            .b = {(char *)p->b.data, longest->b * item, p->b.row_step, p->b.column_step},
            .c = {p->c, longest->c * item, p->c_step, item},
            .adds = p->adds,
        };
        int64_t rest = call;
        for (const digit *d = work->batches; d < work->batches + work->stack; d++) {
            if (d == longest)
                continue;
            wanted.a.data += rest % d->extent * d->a * item;
            wanted.b.data += rest % d->extent * d->b * item;
            wanted.c.data += rest % d->extent * d->c * item;
            rest /= d->extent;
        }
        TRY(cuda_multiply(device, &wanted, taken));
    }
    return JF_OK;
}

static jf_status multiply_stack(device_id device, const product_stack *stack) {
    sums work;
    bool taken;
    describe_sums(&work, stack);
    TRY(offer(device, &work, stack, &taken));
    return taken ? finish_sums(device, &work) : compute_sums(device, &work);
}

jf_status device_multiply(device_id device, const product *whole) {
    return multiply_stack(device, &(product_stack){.first = *whole, .count = 1, .slices = 0});
}

jf_status device_matmul(device_id device, const routine_array *arrays, const int64_t *arguments) {
    product_stack stack;
    describe_stack(&stack, arrays, arguments);
    return multiply_stack(device, &stack);
}
