#include "api/compose.h"
#include "gradient/backward.h"

jf_var product_cotangent(jf_var values, uint64_t axes, jf_var cotangent) {
    (void)values, (void)axes, (void)cotangent;
    return REFUSAL(JF_ERROR_TYPE, "grad: prod has no gradient");
}

jf_var scatter_cotangent(reducer_code reducer, jf_var values, jf_var targets, jf_var result,
                         jf_var cotangent) {
    (void)values, (void)targets, (void)result, (void)cotangent;
    return REFUSAL(JF_ERROR_TYPE, "grad: reindex_reduce has no gradient with %s",
                   reducers[reducer].name);
}
