#ifndef JF_API_CUSTOM_H
#define JF_API_CUSTOM_H

#include "codegen/user.h"

/* jf_code, for a struct of the present size, and for gradients too. */
jf_status apply_code(const jf_code_op *given, const code_role *role, jf_var *results);

#endif
