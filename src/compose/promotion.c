/* What promotion and broadcasting would give, without an op. */
#include <stdlib.h>
#include <string.h>

#include "api/boundary.h"
#include "api/compose.h"
#include "base/numbers.h"

jf_status jf_result_type(int count, const jf_var *operands, jf_dtype *dtype) {
    if (count < 1 || !operands)
        return fail(JF_ERROR_VALUE, "result_type: needs a list of at least one operand");
    if (!dtype)
        return fail(JF_ERROR_VALUE, "result_type: the destination is NULL");
    var **vars = calloc(count, sizeof(var *));
    if (!vars)
        return fail_memory();
    enter();
    bool live = resolve_all(operands, count, vars);
    if (live)
        *dtype = array_common_type(vars, count);
    free(vars);
    return leave(live ? JF_OK : error_status());
}

bool jf_can_cast(jf_dtype from, jf_dtype to) {
    return dtype_is_valid(from) && dtype_is_valid(to) && dtype_promote(from, to) == to;
}

jf_status jf_broadcast_shapes(int other_ndim, const int64_t *other, int *ndim, int64_t *shape) {
    const char *name = "broadcast_shapes";
    if (!ndim || !shape)
        return fail(JF_ERROR_VALUE, "%s: the destination is NULL", name);
    TRY(check_shape(name, JF_BOOL, other_ndim, other));
    TRY(check_shape(name, JF_BOOL, *ndim, shape));
    int rank = (int)greater(*ndim, other_ndim);
    int64_t common[JF_MAX_DIMS];
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= *ndim ? shape[*ndim - back] : 1;
        int64_t b = back <= other_ndim ? other[other_ndim - back] : 1;
        if (a != b && a != 1 && b != 1)
            return fail(JF_ERROR_VALUE, "%s: cannot broadcast the shapes %s and %s", name,
                        describe_shape(*ndim, shape).text, describe_shape(other_ndim, other).text);
        common[rank - back] = a == 1 ? b : a;
    }
    TRY(check_shape(name, JF_BOOL, rank, common));
    memcpy(shape, common, rank * sizeof *common);
    *ndim = rank;
    return JF_OK;
}
