/* Lets the package refuse to hand NumPy a value whose gradient would then be lost. */
#include "api/boundary.h"
#include "graph/tape.h"

JF_API bool jf_python_is_taped(jf_var x);

bool jf_python_is_taped(jf_var x) {
    enter();
    const var *v = find_var(x);
    bool taped = v && v->cell && node_is_taped(v->cell->node);
    leave(JF_OK);
    return taped;
}
