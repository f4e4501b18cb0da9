#include "api/boundary.h"
#include "array/array.h"

jf_var jf_index(jf_var x, int count, const jf_subscript *subscripts) {
    WITH_VAR(x, array_index(v, count, subscripts));
}
