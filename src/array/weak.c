/* Weak scalars become scalar nodes of the dtype that they meet. */
#include <inttypes.h>
#include <math.h>

#include "array/array.h"
#include "array/complex.h"
#include "base/error.h"

bool weak_fits(const weak_scalar *value, jf_dtype dtype) {
    dtype_kind kind = dtypes[dtype].kind;
    if (!dtype_is_integer(dtype))
        return true;
    int bits = 8 * dtypes[dtype].size - (kind == KIND_SIGNED);
    if (value->dtype == JF_FLOAT64) {
        double whole = trunc(value->real), limit = ldexp(1, bits);
        return whole < limit && whole >= (kind == KIND_SIGNED ? -limit : 0);
    }
    if (value->dtype == JF_INT64 && value->integer < 0)
        return kind == KIND_SIGNED && ~value->natural >> bits == 0;
    return bits == 64 || value->natural >> bits == 0;
}

double weak_real(const weak_scalar *value) {
    return dtype_of_parts(value->dtype) == JF_FLOAT64 ? value->real
           : value->dtype == JF_UINT64                ? (double)value->natural
                                                      : (double)value->integer;
}

/* An integer reaches float32 by way of float64, as it does in NumPy. */
static uint64_t weak_bits(const weak_scalar *value, jf_dtype dtype) {
    double real = weak_real(value);
    if (dtype_is_float(dtype))
        return dtype_float_bits(dtype, real);
    if (dtype == JF_BOOL)
        return real != 0;
    if (value->dtype != JF_FLOAT64)
        return value->natural;
    return real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
}

node *weak_node(const char *name, const weak_scalar *value, jf_dtype dtype) {
    const char *type = dtypes[dtype].name;
    if (weak_fits(value, dtype))
        return node_scalar(dtype, 0, NULL, weak_bits(value, dtype));
    if (value->dtype == JF_FLOAT64)
        return REFUSE(isnan(value->real) ? JF_ERROR_VALUE : JF_ERROR_OVERFLOW,
                      "%s: %g is out of range for %s", name, value->real, type);
    bool negative = value->dtype == JF_INT64 && value->integer < 0;
    return REFUSE(JF_ERROR_OVERFLOW, "%s: %s%" PRIu64 " is out of range for %s", name,
                  negative ? "-" : "", negative ? -value->natural : value->natural, type);
}

node *constant(jf_dtype dtype, double value, int rank, const int64_t *shape) {
    return node_scalar(dtype, rank, shape,
                       weak_bits(&(weak_scalar){JF_FLOAT64, .real = value}, dtype));
}

node *node_as(const char *name, const var *x, jf_dtype dtype) {
    if (dtype_is_complex(x->dtype) && dtype != JF_BOOL)
        return REFUSE(JF_ERROR_TYPE,
                      "%s: %s would lose its imaginary part as %s; take the real part first", name,
                      describe(x).text, dtypes[dtype].name);
    if (dtype_is_complex(x->dtype)) {
        parts value = parts_as(name, x, x->dtype);
        return node_op(OP_LOGICAL_OR, node_cast(value.re, dtype), node_cast(value.im, dtype), NULL);
    }
    return x->cell ? node_cast(var_node(x), dtype) : weak_node(name, &x->weak, dtype);
}
