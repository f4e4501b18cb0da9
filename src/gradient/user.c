#include "base/error.h"
#include "gradient/backward.h"

node *user_partial(const entry *e, int k) {
    (void)e, (void)k;
    return REFUSE(JF_ERROR_TYPE, "grad: a user's elementwise op has no gradient");
}

jf_status apply_code_rule(arena *memory, entry *call) {
    (void)memory, (void)call;
    return fail(JF_ERROR_TYPE, "grad: code has no gradient");
}
