/* Sums of products over labelled axes. Each term first loses its axes of extent 1, its repeated
 * labels, and the labels that nothing else has. Then two terms at a time become one, by a product
 * of matrices, and always the two whose product frees the most memory. */
#include "products/contract.h"

enum {
    SHORT_SIDE = 16
};

typedef unsigned __int128 label_set;

typedef struct contraction {
    int count;
    term *terms;
    const labels *output;
    int64_t extents[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* by terms, and by the output */
} contraction;

static bool has_label(label_set set, int label) {
    return set >> label & 1;
}

static label_set set_of(const labels *list) {
    label_set set = 0;
    for (int k = 0; k < list->count; k++)
        set |= (label_set)1 << list->at[k];
    return set;
}

/* Appends those of `from` that are in the set, in their order. */
static void add_labels(labels *list, const labels *from, label_set set) {
    for (int k = 0; k < from->count; k++)
        if (has_label(set, from->at[k]))
            add_label(list, from->at[k]);
}

static labels labels_within(const labels *from, label_set set) {
    labels list = {0};
    add_labels(&list, from, set);
    return list;
}

static int axis_of(const labels *list, int label) {
    int axis = 0;
    while (list->at[axis] != label)
        axis++;
    return axis;
}

static void count_uses(contraction *c, const labels *list, int change) {
    for (int k = 0; k < list->count; k++)
        c->uses[list->at[k]] += change;
}

static jf_var shaped_as(const contraction *c, jf_var x, const labels *list) {
    int64_t shape[LABEL_COUNT];
    for (int k = 0; k < list->count; k++)
        shape[k] = c->extents[list->at[k]];
    return jf_reshape(x, list->count, shape);
}

static jf_var in_order(const term *t, const labels *order) {
    int64_t axes[LABEL_COUNT];
    for (int k = 0; k < order->count; k++)
        axes[k] = axis_of(&t->axes, order->at[k]);
    return jf_permute_dims(t->array, order->count, axes);
}

/* Notes the term's extents, and drops the axes that broadcast. */
static jf_status measure(contraction *c, term *t) {
    array_facts facts;
    TRY(facts_of(t->array, &facts));
    labels kept = {0};
    for (int axis = 0; axis < facts.rank; axis++) {
        if (facts.shape[axis] != 1) {
            c->extents[t->axes.at[axis]] = facts.shape[axis];
            add_label(&kept, t->axes.at[axis]);
        }
    }
    *t = (term){kept.count < facts.rank ? jf_squeeze(t->array, JF_ALL_AXES) : t->array, kept};
    return JF_OK;
}

static void take_diagonals(term *t) {
    for (int axis = 1; axis < t->axes.count; axis++) {
        int label = t->axes.at[axis], first = axis_of(&t->axes, label);
        if (first == axis)
            continue;
        labels rest = {0};
        for (int k = 0; k < t->axes.count; k++)
            if (k != first && k != axis)
                add_label(&rest, t->axes.at[k]);
        add_label(&rest, label);
        *t = (term){jf_diagonal(t->array, 0, first, axis), rest};
        axis = 0;
    }
}

static void sum_own_labels(const contraction *c, term *t) {
    labels kept = {0};
    int64_t axes[JF_MAX_DIMS];
    int count = 0;
    for (int axis = 0; axis < t->axes.count; axis++) {
        if (c->uses[t->axes.at[axis]] == 1)
            axes[count++] = axis;
        else
            add_label(&kept, t->axes.at[axis]);
    }
    if (count)
        *t = (term){sum_in_dtype(t->array, count, axes, false), kept};
}

/* The labels that these two terms have, and nothing else has. */
static label_set summed_by(const contraction *c, const term *a, const term *b) {
    label_set shared = set_of(&b->axes), summed = 0;
    for (int k = 0; k < a->axes.count; k++)
        if (has_label(shared, a->axes.at[k]) && c->uses[a->axes.at[k]] == 2)
            summed |= (label_set)1 << a->axes.at[k];
    return summed;
}

static double size_within(const contraction *c, const term *t, label_set set) {
    double size = 1;
    for (int k = 0; k < t->axes.count; k++)
        size *= has_label(set, t->axes.at[k]) ? (double)c->extents[t->axes.at[k]] : 1;
    return size;
}

static double growth(const contraction *c, const term *a, const term *b) {
    label_set all = ~(label_set)0;
    return size_within(c, a, ~summed_by(c, a, b)) * size_within(c, b, ~set_of(&a->axes)) -
           size_within(c, a, all) - size_within(c, b, all);
}

/* Whether a view can have these axes of the term as one. */
static bool merge_in_place(const contraction *c, const term *t, const labels *merged) {
    labels order = labels_within(&t->axes, ~set_of(merged));
    int64_t shape[JF_MAX_DIMS];
    int others = order.count;
    for (int k = 0; k < others; k++)
        shape[k] = c->extents[order.at[k]];
    shape[others] = -1;
    add_labels(&order, merged, set_of(merged));
    return jf_check(jf_reshape_view(in_order(t, &order), others + 1, shape)) == JF_OK;
}

/* The labels in `own` become a side of the term's matrices. Leading ones that would force a copy
 * join the stack instead, unless that leaves the side short. */
static labels choose_side(const contraction *c, const term *t, label_set own, labels *stack) {
    labels all = labels_within(&t->axes, own), side = all;
    label_set moved = 0;
    while (side.count > 1 && !merge_in_place(c, t, &side)) {
        moved |= (label_set)1 << side.at[0];
        if (size_within(c, t, own & ~moved) < SHORT_SIDE)
            return all;
        side = labels_within(&all, ~moved);
    }
    add_labels(stack, &all, moved);
    return side;
}

/* A view if the strides allow. */
static jf_var as_matrices(const contraction *c, const term *t, const labels *stack,
                          const labels *rows, const labels *columns) {
    label_set own = set_of(&t->axes);
    labels order = labels_within(stack, own);
    int64_t shape[LABEL_COUNT + 2];
    for (int k = 0; k < stack->count; k++)
        shape[k] = has_label(own, stack->at[k]) ? c->extents[stack->at[k]] : 1;
    for (int side = 0; side < 2; side++) {
        const labels *merged = side ? columns : rows;
        shape[stack->count + side] = 1;
        for (int k = 0; k < merged->count; k++) {
            shape[stack->count + side] *= c->extents[merged->at[k]];
            add_label(&order, merged->at[k]);
        }
    }
    return jf_reshape(in_order(t, &order), stack->count + 2, shape);
}

/* With nothing to sum, the product broadcasts, and so fuses. */
static term multiply_elements(const contraction *c, const term *a, const term *b) {
    const term *factors[] = {a, b};
    label_set in_a = set_of(&a->axes), in_b = set_of(&b->axes), in_output = set_of(c->output);
    term made = {.axes = labels_within(c->output, in_a | in_b)};
    add_labels(&made.axes, &a->axes, ~in_output);
    add_labels(&made.axes, &b->axes, ~in_output & ~in_a);
    jf_var spread[2];
    for (int side = 0; side < 2; side++) {
        label_set own = side ? in_b : in_a;
        labels order = labels_within(&made.axes, own);
        int64_t shape[LABEL_COUNT];
        for (int k = 0; k < made.axes.count; k++)
            shape[k] = has_label(own, made.axes.at[k]) ? c->extents[made.axes.at[k]] : 1;
        spread[side] = jf_reshape(in_order(factors[side], &order), made.axes.count, shape);
    }
    made.array = jf_multiply(spread[0], spread[1]);
    return made;
}

static term multiply_terms(const contraction *c, const term *a, const term *b) {
    label_set in_a = set_of(&a->axes), in_b = set_of(&b->axes), summed = summed_by(c, a, b);
    if (!summed)
        return multiply_elements(c, a, b);

    /* The result's last axis comes from b, and is best the output's last too. */
    if (c->output->count && has_label(in_a & ~in_b, c->output->at[c->output->count - 1]))
        return multiply_terms(c, b, a);

    /* The larger term has its way, so that any copy is of the smaller. */
    const term *larger = size_within(c, a, in_a) >= size_within(c, b, in_b) ? a : b;
    labels depth = labels_within(&larger->axes, summed);
    term made = {.axes = labels_within(&larger->axes, in_a & in_b & ~summed)};
    labels rows = choose_side(c, a, ~in_b, &made.axes);
    labels columns = choose_side(c, b, ~in_a, &made.axes);
    jf_var matrices = multiply_matrices(as_matrices(c, a, &made.axes, &rows, &depth),
                                        as_matrices(c, b, &made.axes, &depth, &columns));
    add_labels(&made.axes, &rows, in_a);
    add_labels(&made.axes, &columns, in_b);
    made.array = shaped_as(c, matrices, &made.axes);
    return made;
}

static jf_status join_best_pair(contraction *c) {
    term *first = &c->terms[0], *second = &c->terms[1], *end = c->terms + c->count;
    double least = growth(c, first, second);
    for (term *a = c->terms; a < end; a++) {
        for (term *b = a + 1; b < end; b++) {
            double grown = growth(c, a, b);
            if (grown < least) {
                least = grown;
                first = a;
                second = b;
            }
        }
    }
    term made = multiply_terms(c, first, second);
    count_uses(c, &first->axes, -1);
    count_uses(c, &second->axes, -1);
    count_uses(c, &made.axes, 1);
    *first = made;
    *second = c->terms[--c->count];
    return jf_check(made.array);
}

jf_var contract(int count, term *terms, const labels *output, jf_dtype dtype) {
    contraction c = {.count = count, .terms = terms, .output = output};
    for (int label = 0; label < LABEL_COUNT; label++)
        c.extents[label] = 1;
    count_uses(&c, output, 1);
    bool empty = false;
    bool only_permutes = count == 1 && output->count && set_of(&terms->axes) == set_of(output);
    for (term *t = terms; t < terms + count; t++) {
        CHECK_OR_REFUSE(measure(&c, t));
        take_diagonals(t);
        count_uses(&c, &t->axes, 1);
        empty |= jf_size(t->array) == 0;
    }
    if (empty) {
        int64_t shape[LABEL_COUNT];
        for (int k = 0; k < output->count; k++)
            shape[k] = c.extents[output->at[k]];
        return jf_zeros(dtype, output->count, shape);
    }

    /* Halves are rounded once, at the end. A lone term is not cast, and may stay a view. */
    for (term *t = terms; t < terms + count; t++) {
        t->array = in_dtype(t->array, dtype);
        if (count > 1)
            t->array = in_dtype(t->array, dtype_widened(dtype));
        sum_own_labels(&c, t);
        CHECK_OR_REFUSE(jf_check(t->array));
    }
    while (c.count > 1)
        CHECK_OR_REFUSE(join_best_pair(&c));

    /* A sum over axes of extent 1 is still a view, and must not see later writes. */
    if (!only_permutes)
        terms->array = jf_copy(terms->array);
    labels order = labels_within(output, set_of(&terms->axes));
    return in_dtype(shaped_as(&c, in_order(terms, &order), output), dtype);
}
