/* The public functions that only build the graph. Each hands its vars to array/. */
#include <stdlib.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "base/error.h"
#include "base/numbers.h"
#include "runtime/executor.h"

/* A public op of the table that jitfuse.h does not declare fails the build. */
#pragma GCC diagnostic error "-Wmissing-prototypes"

static jf_var weak(weak_scalar value) {
    enter();
    return leave_with(var_weak(value));
}

jf_var jf_bool(bool value) {
    return weak((weak_scalar){JF_BOOL, .integer = value});
}

jf_var jf_int(int64_t value) {
    return weak((weak_scalar){JF_INT64, .integer = value});
}

jf_var jf_uint(uint64_t value) {
    return weak((weak_scalar){value > INT64_MAX ? JF_UINT64 : JF_INT64, .natural = value});
}

jf_var jf_real(double value) {
    return weak((weak_scalar){JF_FLOAT64, .real = value});
}

jf_var jf_complex(double real, double imag) {
    return weak((weak_scalar){JF_COMPLEX128, .real = real, .imag = imag});
}

jf_var jf_full(jf_var value, jf_dtype dtype, int ndim, const int64_t *shape) {
    WITH_VAR(value, array_full(v, dtype, ndim, shape));
}

static jf_var filled(const char *name, double value, jf_dtype dtype, int ndim,
                     const int64_t *shape) {
    enter();
    bool valid = check_shape(name, dtype, ndim, shape) == JF_OK;
    return leave_with(valid ? array_constant(value, dtype, ndim, shape) : NULL);
}

jf_var jf_zeros(jf_dtype dtype, int ndim, const int64_t *shape) {
    return filled("zeros", 0, dtype, ndim, shape);
}

jf_var jf_ones(jf_dtype dtype, int ndim, const int64_t *shape) {
    return filled("ones", 1, dtype, ndim, shape);
}

jf_var jf_arange(jf_var start, jf_var stop, jf_var step, jf_dtype dtype) {
    var *v[3];
    enter();
    bool live = resolve_all((jf_var[]){start, stop, step}, 3, v);
    return leave_with(live ? array_arange(v[0], v[1], v[2], dtype) : NULL);
}

jf_var jf_copy(jf_var x) {
    WITH_VAR(x, array_astype(v, v->dtype));
}

jf_var jf_astype(jf_var x, jf_dtype dtype) {
    WITH_VAR(x, array_astype(v, dtype));
}

#define PARAMETERS_1 jf_var a
#define PARAMETERS_2 jf_var a, jf_var b
#define PARAMETERS_3 jf_var a, jf_var b, jf_var c
#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b
#define ARGUMENTS_3 a, b, c
#define DEFINE_OP(NAME, name, arity)                                                               \
    jf_var jf_##name(PARAMETERS_##arity) {                                                         \
        return apply_op(OP_##NAME, (jf_var[]){ARGUMENTS_##arity});                                 \
    }
EACH_PUBLIC_OP(DEFINE_OP)

jf_var jf_make_complex(jf_var real, jf_var imag) {
    var *v[2];
    enter();
    return leave_with(resolve_all((jf_var[]){real, imag}, 2, v) ? array_make_complex(v) : NULL);
}

jf_var jf_real_part(jf_var x) {
    WITH_VAR(x, array_part(v, false));
}

jf_var jf_imag_part(jf_var x) {
    WITH_VAR(x, array_part(v, true));
}

jf_var jf_slice(jf_var x, int axis, int64_t start, int64_t stop, int64_t step) {
    WITH_VAR(x, array_slice(v, axis, start, stop, step));
}

jf_var jf_reshape(jf_var x, int ndim, const int64_t *shape) {
    WITH_VAR(x, array_reshape(v, ndim, shape, true));
}

jf_var jf_reshape_view(jf_var x, int ndim, const int64_t *shape) {
    WITH_VAR(x, array_reshape(v, ndim, shape, false));
}

jf_var jf_permute_dims(jf_var x, int count, const int64_t *axes) {
    WITH_VAR(x, array_permute_dims(v, count, axes));
}

jf_var jf_expand_dims(jf_var x, int axis) {
    WITH_VAR(x, array_expand_dims(v, axis));
}

jf_var jf_squeeze(jf_var x, int count, const int64_t *axes) {
    WITH_VAR(x, array_squeeze(v, count, axes));
}

jf_var jf_broadcast_to(jf_var x, int ndim, const int64_t *shape) {
    WITH_VAR(x, array_broadcast_to(v, ndim, shape));
}

jf_status jf_assign(jf_var target, jf_var value) {
    var *v[2];
    enter();
    const var *before = resolve(target);
    if (before && !before->read_only && var_bytes(before) < node_bytes(before->cell->node))
        detach_small_views(before->cell->node);
    if (!resolve_all((jf_var[]){target, value}, 2, v) || array_assign(v[0], v[1]) != JF_OK)
        return leave(error_status());
    cut_if_due(v[0]);
    return leave(JF_OK);
}

jf_var jf_concat(int count, const jf_var *arrays, int axis) {
    if (count < 1 || !arrays)
        return REFUSAL(JF_ERROR_VALUE, "concat: needs a list of at least one array");
    var **vars = calloc(count, sizeof(var *));
    if (!vars) {
        fail_memory();
        return failure();
    }
    enter();
    var *result = resolve_all(arrays, count, vars) ? array_concat(vars, count, axis) : NULL;
    free(vars);
    return leave_with(result);
}

jf_var jf_roll(jf_var x, int count, const int64_t *axes, const int64_t *shifts) {
    WITH_VAR(x, array_roll(v, count, axes, shifts));
}

jf_var jf_pad(jf_var x, const int64_t *before, const int64_t *after, jf_pad_mode mode,
              jf_var value) {
    var *v[2] = {0};
    enter();
    bool live = resolve_all((jf_var[]){x, value}, 1 + (mode == JF_PAD_CONSTANT && value.id), v);
    return leave_with(live ? array_pad(v[0], before, after, mode, v[1]) : NULL);
}

#define DEFINE_REDUCTION(NAME, name)                                                               \
    jf_var jf_##name(jf_var x, int count, const int64_t *axes, bool keepdims) {                    \
        WITH_VAR(x, array_reduce(REDUCTION_##NAME, v, count, axes, keepdims));                     \
    }
DEFINE_REDUCTION(SUM, sum)
DEFINE_REDUCTION(MEAN, mean)
DEFINE_REDUCTION(ALL, all)
DEFINE_REDUCTION(ANY, any)
DEFINE_REDUCTION(MIN, min)
DEFINE_REDUCTION(MAX, max)
DEFINE_REDUCTION(ARGMIN, argmin)
DEFINE_REDUCTION(ARGMAX, argmax)

/* No reducer has two floats, so this takes the last of each line's running products. */
static jf_var complex_product(jf_var x, const array_facts *facts, int count, const int64_t *axes,
                              bool keepdims) {
    uint64_t reduced;
    CHECK_OR_REFUSE(facts_axes("prod", facts, count, axes, &reduced));
    int64_t order[JF_MAX_DIMS], shape[JF_MAX_DIMS], lines[] = {1, 1};
    int placed = 0, rank = 0;
    for (int side = 0; side < 2; side++) {
        for (int axis = 0; axis < facts->rank; axis++) {
            if (has_axis(reduced, axis) == side) {
                order[placed++] = axis;
                lines[side] *= facts->shape[axis];
            }
        }
    }
    for (int axis = 0; axis < facts->rank; axis++)
        if (keepdims || !has_axis(reduced, axis))
            shape[rank++] = has_axis(reduced, axis) ? 1 : facts->shape[axis];
    jf_var matrix = jf_reshape(jf_permute_dims(x, placed, order), 2, lines);
    jf_var last = jf_slice(jf_cumulative_prod(matrix, 1, true), 1, -1, JF_NONE, 1);
    return jf_copy(jf_reshape(last, rank, shape));
}

jf_var jf_prod(jf_var x, int count, const int64_t *axes, bool keepdims) {
    array_facts facts;
    if (facts_of(x, &facts) == JF_OK && dtype_is_complex(facts.dtype)) {
        COMPOSE("prod", complex_product(x, &facts, count, axes, keepdims), x);
    }
    WITH_VAR(x, array_reduce(REDUCTION_PROD, v, count, axes, keepdims));
}
