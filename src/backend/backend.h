/* Source to object code, and object code to functions. A compiler gives plain bytes, which can be
 * stored and loaded in another process. Any thread may call these, and a child of fork too. */
#ifndef JF_BACKEND_BACKEND_H
#define JF_BACKEND_BACKEND_H

#include "base/target.h"
#include "jitfuse.h"

#include <limits.h>

/* A relocatable ELF object. `bytes` is the caller's to free, and NULL after a failure. */
typedef struct object_code {
    void *bytes;
    size_t size;
} object_code;

/* ---- libtcc, in this process ---- */

enum {
    /* Open brackets plus prefix operators in a row. libtcc spends up to 650 bytes of the calling
     * thread's stack on each. */
    TINY_MAX_NESTING = 128,

    /* What one compile may use, however its macros multiply and its statements chain. */
    TINY_MAX_STACK = 160 << 10,
    TINY_MAX_MEMORY = 256 << 20,
    TINY_MAX_STEPS = 20000000, /* tokens read, macros expanded and their arguments */
};

#define TINY_OPTIONS "-nostdinc -nostdlib"

/* The source can include no file. A failure's message holds the compiler's own. */
jf_status tiny_compile(const char *source, object_code *object);

/* ---- The system's compiler, in a child process ---- */

enum {
    COMPILER_IDENTITY_SIZE = 96
};

typedef struct native_compiler {
    char path[PATH_MAX];
    char identity[COMPILER_IDENTITY_SIZE]; /* changes when the program is replaced */
} native_compiler;

typedef enum urgency {
    URGENCY_FOREGROUND, /* a launch is waiting */
    URGENCY_BACKGROUND,
} urgency;

/* `name` is a path, a program on PATH, or "auto" for the first of cc, gcc and clang. Runs nothing.
 * Leaves `compiler` zeroed if there is none. */
bool native_find(const char *name, native_compiler *compiler);

/* The flags, separated by spaces. They are the same for every compiler. */
const char *native_options(isa_level isa);

jf_status native_compile(const native_compiler *compiler, isa_level isa, urgency priority,
                         const char *source, object_code *object);

/* Kills the compilers that are running, and fails every background compile until native_resume. */
void native_stop(void);
bool native_is_stopped(void);
void native_resume(void);

/* ---- Loading, for both ---- */

typedef void (*loaded_function)(void);

/* A mapping of its own. No page of it is both writable and executable. */
typedef struct loaded_code {
    void *start;
    size_t size;
} loaded_code;

/* Links the object against the primitives of `isa`, the C and math libraries and SLEEF, and finds
 * `count` functions, at least one, by name. */
jf_status code_load(object_code object, isa_level isa, int count, const char *const *names,
                    loaded_function *functions, loaded_code *code);

/* Zeroes `code`, and accepts one that is zeroed. */
void code_unload(loaded_code *code);

#endif
