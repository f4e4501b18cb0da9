/* The plain forms of routines, each a template of ops/export/routines/, and users' kernels.
 *
 * A routine's template has these definitions, besides those that its function here adds:
 *
 *   NAME_K, NAME_B, NAME_parts   the dtype of the array NAME; a complex one has 2 parts
 *   NAME_size, NAME_last         how many elements it has, and how many along its last axis
 *   NAME_at                      where element k of it lies, counted in parts
 *   each argument, by its name */
#include <stdlib.h>
#include <string.h>

#include "codegen/user.h"
#include "convolution/window.h"
#include "export/export.h"
#include "indexing/indexing.h"
#include "order/gradient.h"
#include "products/product.h"
#include "runtime/launch.h"

typedef struct call {
    exporting *e;
    function *f;
    const char *record;
    int count;
    const routine_array *arrays;
    const int64_t *offsets; /* of their first elements */
    const int64_t *arguments;
} call;

typedef struct plain_form {
    const char *routine, *template;

    /* Names, each followed by a space. An array that is "-" is left out. One that ends in "*"
     * stands for as many as there are to spare, which are numbered. */
    const char *arrays, *arguments;
    void (*describe)(const call *c);
    bool checks; /* its function says whether the indexes were in range */
} plain_form;

static int parts_of(const routine_array *x) {
    return dtype_is_complex(x->dtype) ? 2 : 1;
}

static int64_t size_of(const routine_array *x) {
    return shape_size(x->rank, x->shape);
}

/* Where the element lies that `counter` numbers in row-major order. */
static const char *place_of(exporting *e, const char *counter, int rank, const int64_t *shape,
                            const int64_t *strides, int parts) {
    const char *sum = "";
    const int64_t size = shape_size(rank, shape);
    int64_t inner = 1;
    for (int axis = rank - 1; size && axis >= 0; axis--) {
        int64_t extent = shape[axis], stride = strides[axis];
        if (extent == 1)
            continue;
        while (axis && (shape[axis - 1] == 1 || strides[axis - 1] == extent * stride))
            extent *= shape[--axis];
        const char *digit = inner > 1 ? text_of(e, "%s / %" PRId64, counter, inner) : counter;
        inner *= extent;
        sum = add_term(e, sum, inner < size ? text_of(e, "%s %% %" PRId64, digit, extent) : digit,
                       stride * parts);
    }
    return *sum ? sum : "0";
}

static const char *place_along(const call *c, const char *counter, const routine_array *x,
                               int first, int count) {
    return place_of(c->e, counter, count, x->shape + first, x->strides + first, parts_of(x));
}

static void put_here(const call *c, const char *field, int64_t number) {
    put_number(c->e, c->record, field, number);
}

static void describe_matmul(const call *c) {
    product_stack stack;
    describe_stack(&stack, c->arrays, c->arguments);
    const product *p = &stack.first;
    const int64_t item = dtypes[dtype_of_parts(p->dtype)].size;
    int64_t extents[JF_MAX_DIMS], steps[2][JF_MAX_DIMS];
    for (int k = 0; k < stack.rank; k++) {
        const stack_axis *axis = &stack.axes[stack.rank - 1 - k];
        extents[k] = axis->extent;
        steps[0][k] = axis->a_step / item;
        steps[1][k] = axis->b_step / item;
    }
    put(c->e, c->record, "a_start", place_of(c->e, "k", stack.rank, extents, steps[0], 1));
    put(c->e, c->record, "b_start", place_of(c->e, "k", stack.rank, extents, steps[1], 1));
    put_here(c, "stack", stack.count);
    put_here(c, "rows", p->rows);
    put_here(c, "columns", p->columns);
    put_here(c, "depth", p->depth);
    put_here(c, "a_row", p->a.row_step / item);
    put_here(c, "a_column", p->a.column_step / item);
    put_here(c, "b_row", p->b.row_step / item);
    put_here(c, "b_column", p->b.column_step / item);
}

/* Gives the size of a plane on each side. */
static void describe_window(const call *c, int64_t sizes[SIDE_COUNT]) {
    static const char *const names[] = {"inputs", "taps", "outputs"};
    const geometry g = geometry_from(c->arguments);
    for (side which = 0; which < SIDE_COUNT; which++) {
        sizes[which] = 1;
        for (int a = 1; a < WINDOW_AXES; a++)
            sizes[which] *= extent_on(&g.axes[a], which);
        put_here(c, text_of(c->e, "all_%s", names[which]), sizes[which]);
    }
    int count = 0;
    put_here(c, "window_count", 0);
    for (const window_axis *axis = g.axes + WINDOW_AXES + 2 - g.rank; axis < g.axes + WINDOW_AXES;
         axis++) {
        const char *record = put_record(c->e, c->record, "window", count++);
        for (side which = 0; which < SIDE_COUNT; which++)
            put_number(c->e, record, names[which], extent_on(axis, which));
        put_number(c->e, record, "stride", axis->stride);
        put_number(c->e, record, "dilation", axis->dilation);
        put_number(c->e, record, "padding", -axis->start);
    }
    put_here(c, "batch", g.axes[0].inputs);
}

static void describe_pool(const call *c) {
    describe_window(c, (int64_t[SIDE_COUNT]){0});
}

static void describe_convolution(const call *c, side result, int in, int out) {
    const int64_t groups = geometry_from(c->arguments).groups;
    const int64_t channels = c->arrays[in].shape[1] / groups;
    int64_t sizes[SIDE_COUNT];
    describe_window(c, sizes);
    put_here(c, "result", result);
    put_here(c, "biased", c->count == 4);
    put_here(c, "channels", channels);
    put_here(c, "filters", c->arrays[out].shape[1] / groups);
    put_here(c, "slices", result == SIDE_TAPS ? c->arrays[2].shape[0] : 1);
    add_scratch(c->e, c->f, "patches", c->arrays->dtype,
                channels * sizes[SIDE_TAPS] * sizes[SIDE_OUTPUTS]);
}

static void describe_conv(const call *c) {
    describe_convolution(c, SIDE_OUTPUTS, 0, c->count - 1);
}

static void describe_conv_in(const call *c) {
    describe_convolution(c, SIDE_INPUTS, 2, 1);
}

static void describe_conv_weights(const call *c) {
    describe_convolution(c, SIDE_TAPS, 0, 1);
}

/* The array as a stack of matrices, with `axis` down their columns. */
static void describe_sheets(const call *c, const routine_array *x, int64_t axis) {
    put_here(c, "sheets", shape_size((int)axis, x->shape));
    put_here(c, "rows", x->shape[axis]);
    put_here(c, "result_rows", c->arrays[c->count - 1].shape[axis]);
    put_here(c, "columns", shape_size(x->rank - (int)axis - 1, x->shape + axis + 1));
}

static void describe_scan(const call *c) {
    describe_sheets(c, c->arrays, c->arguments[SCAN_AXIS]);
    put_dtype(c->e, text_of(c->e, "%sseen_", c->record), (jf_dtype)c->arguments[SCAN_DTYPE]);
}

static void describe_recurrence(const call *c) {
    describe_sheets(c, &c->arrays[1], c->arguments[0]);
}

static void describe_repeat(const call *c) {
    describe_sheets(c, c->arrays, c->arguments[0]);
}

static void describe_sort(const call *c) {
    add_scratch(c->e, c->f, "spare", JF_INT64, 2 * c->arrays->shape[c->arrays->rank - 1]);
}

static void describe_table(const call *c) {
    const routine_array *table = &c->arrays[1];
    put_here(c, "rows", table->shape[0]);
    put_here(c, "row_step", table->strides[0] * parts_of(table));
    put_here(c, "column_step", table->strides[1] * parts_of(table));
}

static void describe_nonzero(const call *c) {
    const routine_array *mask = c->arrays;
    put_here(c, "axis_count", 0);
    for (int axis = 0; axis < mask->rank; axis++) {
        const char *record = put_record(c->e, c->record, "axis", axis);
        put_number(c->e, record, "extent", mask->shape[axis]);
        put_number(c->e, record, "inner",
                   shape_size(mask->rank - axis - 1, mask->shape + axis + 1));
    }
}

static void describe_move(const call *c, const routine_array *indexed,
                          const routine_array *packed) {
    const int axes = (int)c->arguments[MOVE_INDEXED_AXES], first = (int)c->arguments[MOVE_PLACE];
    const int row_rank = indexed->rank - axes, index_rank = packed->rank - row_rank;
    int64_t strides[JF_MAX_DIMS];
    for (int axis = 0; axis < row_rank; axis++)
        strides[axis] = packed->strides[axis < first ? axis : axis + index_rank];
    put_here(c, "picks", shape_size(index_rank, packed->shape + first));
    put_here(c, "row_size", shape_size(row_rank, indexed->shape + axes));
    put(c->e, c->record, "indexed_place", place_along(c, "k", indexed, 0, axes));
    put(c->e, c->record, "indexed_element", place_along(c, "element", indexed, axes, row_rank));
    put(c->e, c->record, "packed_place", place_along(c, "pick", packed, first, index_rank));
    put(c->e, c->record, "packed_element",
        place_of(c->e, "element", row_rank, indexed->shape + axes, strides, parts_of(packed)));
    for (int axis = 0; axis < axes; axis++) {
        const char *record = put_record(c->e, c->record, "axis", axis);
        put_number(c->e, record, "extent", indexed->shape[axis]);
        put_number(c->e, record, "stride", indexed->strides[axis] * parts_of(indexed));
    }
}

static void describe_read(const call *c) {
    describe_move(c, &c->arrays[0], &c->arrays[2]);
}

static void describe_write(const call *c) {
    describe_move(c, &c->arrays[c->count - 1], &c->arrays[1]);
}

static const plain_form plain_forms[] = {
    {"argsort", "sort", "x positions ", "descending ", .describe = describe_sort},
    {"check_classes", "classes", "target classes counted ", "extent ignored ", .checks = true},
    {"check_indexes", "check", "indexes* passed ", "- - extent ", .checks = true},
    {"compress", "mask", "indexed mask packed ", "", .describe = describe_read},
    {"conv", "convolve", "in weights bias* out ", "- groups absorbing ", .describe = describe_conv},
    {"conv_input_gradient", "convolve", "weights out in ", "- groups absorbing ",
     .describe = describe_conv_in},
    {"conv_weights_gradient", "convolve", "in out weights ", "- groups absorbing ",
     .describe = describe_conv_weights},
    {"cumulative_prod", "scan", "x totals ", "- multiplies ", .describe = describe_scan},
    {"cumulative_sum", "scan", "x totals ", "- multiplies ", .describe = describe_scan},
    {"embedding", "pick_rows", "indexes table picked ", "", describe_table, true},
    {"embedding_gradient", "add_rows", "indexes picked table ", "", .checks = true},
    {"expand", "mask", "- packed mask indexed ", "", .describe = describe_write},
    {"isin", "search", "sorted x found ", "", NULL, false},
    {"matmul", "matmul", "a b c ", "slices absorbing ", .describe = describe_matmul},
    {"max_pool", "max_pool", "in out winners ", "", .describe = describe_pool},
    {"max_pool_gradient", "spread", "out winners in ", "", .describe = describe_pool},
    {"max_pool_link", "copy", "- x - result ", "", NULL, false},
    {"nonzero", "nonzero", "mask - coordinates ", "", .describe = describe_nonzero},
    {"random_permutation", "shuffle", "places order ", "", NULL, false},
    {"recurrence", "recurrence", "links addends sums ", "- backward ",
     .describe = describe_recurrence},
    {"repeat", "repeat", "x counts result ", "", .describe = describe_repeat},
    {"scatter", "scatter", "- packed indexes* indexed ", "", .describe = describe_write},
    {"searchsorted", "search", "sorted x places ", "right ", NULL, false},
    {"sort", "sort", "x sorted ", "descending ", .describe = describe_sort},
    {"to_device", "copy", "x result ", "", NULL, false},
};

static const char *take_name(exporting *e, const char **names) {
    const int length = (int)strcspn(*names, "* ");
    const char *name = text_of(e, "%.*s", length, *names);
    *names = strchr(*names, ' ') + 1;
    return name;
}

static jf_status describe_array(const call *c, const step *s, int k, const char *name) {
    exporting *e = c->e;
    const routine_array *x = &c->arrays[k];
    const char *record = text_of(e, "%s%s_", c->record, name);
    location at;
    if (strcmp(name, "-") == 0)
        return JF_OK;
    TRY(locate(e, s, k, x->dtype, &at));
    at.offset += c->offsets[k] * dtypes[x->dtype].size;
    add_pointer(e, c->f, name, x->dtype, s->g->arrays[k].role == ROLE_OUTPUT, at);
    put_dtype(e, record, x->dtype);
    put_number(e, record, "size", size_of(x));
    put_number(e, record, "last", x->rank ? x->shape[x->rank - 1] : 1);
    put(e, record, "at", place_along(c, "k", x, 0, x->rank));
    return JF_OK;
}

static jf_status describe_arrays(const call *c, const step *s, const char *names) {
    int spare = c->count + 1, k = 0;
    for (const char *at = names; *at; at++)
        spare -= *at == ' ';
    while (*names) {
        const bool repeats = names[strcspn(names, "* ")] == '*';
        const char *name = take_name(c->e, &names);
        if (repeats)
            put_here(c, text_of(c->e, "%s_count", name), spare);
        for (int copy = 0; copy < (repeats ? spare : 1); copy++)
            TRY(describe_array(c, s, k++, repeats ? text_of(c->e, "%s%d", name, copy) : name));
    }
    return JF_OK;
}

static const plain_form *form_of(const group *g) {
    for (size_t k = 0; k < sizeof plain_forms / sizeof *plain_forms; k++)
        if (strcmp(plain_forms[k].routine, g->routine->name) == 0)
            return &plain_forms[k];
    return NULL;
}

jf_status refuse_routine(const routine *called) {
    return fail(JF_ERROR_VALUE, "export: a %s cannot run without jitfuse", called->name);
}

jf_status describe_routine(exporting *e, function *f, const step *s) {
    const plain_form *plain = form_of(s->g);
    if (!plain)
        return refuse_routine(s->g->routine);
    routine_array arrays[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS] = {0};
    int64_t offsets[JF_MAX_CODE_ARRAYS + MAX_CALL_OUTPUTS] = {0};
    const int64_t *argument = routine_layouts(s->g, arrays, offsets);
    const call c = {e, f, f->record, s->g->array_count, arrays, offsets, argument};
    if (plain->describe == describe_matmul && dtype_is_half(arrays->dtype))
        return fail(JF_ERROR_VALUE, "export: a device's matmul of halves has no form in C. Record "
                                    "the plan on the CPU");
    put(e, f->record, "template", text_of(e, "routines/%s", plain->template));
    put_number(e, f->record, "checks", plain->checks);
    TRY(describe_arrays(&c, s, plain->arrays));
    for (const char *names = plain->arguments; *names; argument++) {
        const char *name = take_name(e, &names);
        if (strcmp(name, "-") != 0)
            put_here(&c, name, *argument);
    }
    if (plain->describe)
        plain->describe(&c);
    return JF_OK;
}

/* ---- Users' kernels ---- */

static jf_dtype dtype_named(const char *text) {
    jf_dtype dtype = 0;
    size_t length = strcspn(text, " ");
    while (dtype + 1 < DTYPE_COUNT &&
           (strncmp(dtypes[dtype].name, text, length) != 0 || dtypes[dtype].name[length]))
        dtype++;
    return dtype;
}

/* codegen/user_code.c describes the key and the scalars. The arguments are those of @ARGS. */
static jf_status describe_code_call(exporting *e, function *f, const step *s) {
    const stage *nest = &s->g->stages[0];
    const unsigned long *word = nest->scalars;
    const char *arguments = "";
    int k = 0, outputs = 0;
    put_number(e, f->record, "output_count", 0);
    for (const char *line = strchr(s->g->key, '\n') + 1; strncmp(line, "header ", 7) != 0;
         line = strchr(line, '\n') + 1) {
        const char *type = strchr(line, ' ') + 1;
        const jf_dtype dtype = dtype_named(type);
        if (strncmp(line, "bounded ", 8) == 0)
            return fail(JF_ERROR_VALUE, "export: a code kernel with bounded outputs has no form");
        if (strncmp(line, "datum ", 6) == 0) {
            arguments = text_of(e, "%s, %s", arguments, literal(e, dtype, word++));
            continue;
        }
        const char *name = text_of(e, "array%d", k);
        location at;
        TRY(locate(e, s, k, dtype, &at));
        at.offset += nest->accesses[k].offset * nest->accesses[k].item;
        add_pointer(e, f, name, dtype, nest->accesses[k].writes, at);
        arguments = text_of(e, "%s%s(void *)%s", arguments, k ? ", " : "", name);
        for (long rank = strtol(strchr(type, ' '), NULL, 10); rank; rank--)
            arguments = text_of(e, "%s, %s", arguments, literal(e, JF_INT64, word++));
        if (nest->accesses[k].writes && at.in) {
            const char *record = put_record(e, f->record, "output", outputs++);
            put(e, record, "array", name);
            put_number(e, record, "bytes", s->g->arrays[k].bytes);
        }
        k++;
    }
    put(e, f->record, "arguments", arguments);
    return JF_OK;
}

/* The CPU's source, from the macros of scalar/code_names.jf on. Kernels share the file, so what
 * each declares is renamed, what it defines is undone, and the file's own macros are hidden. */
static jf_status write_code(exporting *e, const function *f, const char *kernel) {
    const char *prefix = text_of(e, "%s_step%d_", e->name, f->number);
    const char *header = strchr(strstr(kernel, "#undef out"), '\n');
    const char *body = strstr(header, "#line 1 \"after cpu_header\"");
    text_file renames = {0}, renamed = {0};
    TRY(text_open(&renames));
    fprintf(renames.stream, "#define jf_body %skernel\n", prefix);
    write_renames(renames.stream, prefix, header, body, kernel);
    jf_status status = text_close(&renames);
    if (status == JF_OK && (status = text_open(&renamed)) == JF_OK) {
        write_with_conditions_renamed(renamed.stream, kernel, prefix, renames.bytes);
        status = text_close(&renamed);
    }
    if (status == JF_OK) {
        write_hidden_macros(e->kernels, header, false);
        fputs(renames.bytes, e->kernels);
        write_tidily(e->kernels, renamed.bytes);
        write_undefines(e->kernels, kernel);
        write_undefines(e->kernels, renames.bytes);
        write_hidden_macros(e->kernels, header, true);
    }
    free(renames.bytes);
    free(renamed.bytes);
    return status;
}

jf_status describe_code(exporting *e, function *f, const step *s) {
    if (strncmp(s->g->key, "code\n", 5) != 0)
        return fail(JF_ERROR_VALUE, "export: a code kernel's gpu_src has no form in C. Record the "
                                    "plan on the CPU");
    TRY(describe_code_call(e, f, s));
    char *source, *kernel, *words;
    TRY(user_code_source(s->g->key, &source));
    jf_status status = user_reword(strstr(source, "#define IN_SIZE"), &kernel, &words);
    free(source);
    TRY(status);
    put(e, f->record, "template", "code");
    put(e, f->record, "words", words);
    status = write_code(e, f, kernel);
    free(kernel);
    free(words);
    return status;
}
