/* Resolves a kernel's undefined symbols. */
#include "backend/symbols.h"

#include "backend/primitives.h"

#include <dlfcn.h>
#include <math.h>
#include <sleef.h>
#include <string.h>

/* Compilers call these where the machine has no instruction. They are in libgcc's archive, where
 * dlsym cannot see them. */
#define COMMON_HELPERS(X)                                                                          \
    X(__divti3)                                                                                    \
    X(__modti3)                                                                                    \
    X(__udivti3)                                                                                   \
    X(__umodti3)                                                                                   \
    X(__divmodti4)                                                                                 \
    X(__udivmodti4)                                                                                \
    X(__floattisf)                                                                                 \
    X(__floattidf)                                                                                 \
    X(__floatuntisf)                                                                               \
    X(__floatuntidf)                                                                               \
    X(__fixsfti)                                                                                   \
    X(__fixdfti)                                                                                   \
    X(__fixunssfti)                                                                                \
    X(__fixunsdfti)                                                                                \
    X(__popcountdi2)                                                                               \
    X(__clrsbdi2)                                                                                  \
    X(__powisf2)                                                                                   \
    X(__powidf2)                                                                                   \
    X(__mulsc3)                                                                                    \
    X(__muldc3)                                                                                    \
    X(__divsc3)                                                                                    \
    X(__divdc3)

#if defined(__x86_64__)
#define LIBGCC_HELPERS(X) COMMON_HELPERS(X)

/* libtcc's conversions to and from uint64, not all of which libgcc has. */
#define CONVERSIONS(X)                                                                             \
    X(__floatundisf, float, uint64_t)                                                              \
    X(__floatundidf, double, uint64_t)                                                             \
    X(__floatundixf, long double, uint64_t)                                                        \
    X(__fixunssfdi, uint64_t, float)                                                               \
    X(__fixunsdfdi, uint64_t, double)                                                              \
    X(__fixunsxfdi, uint64_t, long double)                                                         \
    X(__fixxfdi, int64_t, long double)
#else
/* Arm's long double is all in software. */
#define LIBGCC_HELPERS(X)                                                                          \
    COMMON_HELPERS(X)                                                                              \
    X(__addtf3)                                                                                    \
    X(__subtf3)                                                                                    \
    X(__multf3)                                                                                    \
    X(__divtf3)                                                                                    \
    X(__extendsftf2)                                                                               \
    X(__extenddftf2)                                                                               \
    X(__trunctfsf2)                                                                                \
    X(__trunctfdf2)                                                                                \
    X(__fixtfsi)                                                                                   \
    X(__fixtfdi)                                                                                   \
    X(__fixunstfsi)                                                                                \
    X(__fixunstfdi)                                                                                \
    X(__floatsitf)                                                                                 \
    X(__floatditf)                                                                                 \
    X(__floatunsitf)                                                                               \
    X(__floatunditf)                                                                               \
    X(__eqtf2)                                                                                     \
    X(__netf2)                                                                                     \
    X(__lttf2)                                                                                     \
    X(__letf2)                                                                                     \
    X(__gttf2)                                                                                     \
    X(__getf2)                                                                                     \
    X(__unordtf2)

#define CONVERSIONS(X)
#endif

#define DECLARE_HELPER(name) void helper##name(void) __asm__(#name);
LIBGCC_HELPERS(DECLARE_HELPER)

#define DEFINE_CONVERSION(name, to, from)                                                          \
    static to helper##name(from value) {                                                           \
        return (to)value;                                                                          \
    }
CONVERSIONS(DEFINE_CONVERSION)

#define HELPER_ROW(name) {#name, (primitive_function)helper##name},
#define CONVERSION_ROW(name, to, from) HELPER_ROW(name)

static const struct {
    const char *name;
    primitive_function function;
} linked[] = {
    /* Naming a function of each library stops the linker from dropping it as not needed. */
    {"sin", (primitive_function)sin},
    {"Sleef_sin_u10", (primitive_function)Sleef_sin_u10},
    LIBGCC_HELPERS(HELPER_ROW) CONVERSIONS(CONVERSION_ROW)};

uintptr_t symbol_address(isa_level isa, const char *name) {
    primitive_function primitive = primitive_find(isa, name);
    if (primitive)
        return (uintptr_t)primitive;
    for (size_t i = 0; i < sizeof linked / sizeof *linked; i++)
        if (strcmp(linked[i].name, name) == 0)
            return (uintptr_t)linked[i].function;

    /* This searches as the dynamic linker does for the calling library: its dependencies count even
     * under RTLD_LOCAL, and a kernel gets the very function that the primitives call. */
    return (uintptr_t)dlsym(RTLD_DEFAULT, name);
}
