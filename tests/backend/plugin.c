/* The back ends as a shared library, for test_plugin.c. */
#include "backend/backend.h"

#include <stdlib.h>

/* Calls into SLEEF and the math library, which only this library links. NaN on failure. */
JF_API double plugin_evaluate(void) {
    object_code object;
    if (tiny_compile("double Sleef_exp2_u10(double), tgamma(double);\n"
                     "double f(void) { return Sleef_exp2_u10(3) + tgamma(4); }",
                     &object) != JF_OK)
        return __builtin_nan("");
    loaded_function function;
    loaded_code code;
    jf_status status = code_load(object, 0, 1, (const char *[]){"f"}, &function, &code);
    double value = status == JF_OK ? ((double (*)(void))function)() : __builtin_nan("");
    code_unload(&code);
    free(object.bytes);
    return value;
}
