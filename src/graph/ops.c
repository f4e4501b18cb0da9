#include "graph/ops.h"

#define X(NAME, name, arity, rule, cost, dtypes) {#name, arity, rule, cost, dtypes},
const op_info ops[OP_COUNT] = {EACH_OP(X)};
#undef X

#define X(NAME, name, paired, COMBINE) {#name, paired, OP_##COMBINE},
const reducer_info reducers[REDUCER_COUNT] = {EACH_REDUCER(X)};
#undef X
