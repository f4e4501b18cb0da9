/* Finds the system's compiler, and compiles source to an object with it. */
#include "backend/backend.h"

#include "backend/child.h"
#include "backend/object.h"
#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Nothing here may change a result: no fast-math, no contraction, and no call into libm folded or
 * rewritten. Like libtcc, the compiler sees no headers. */
#define COMMON_OPTIONS                                                                             \
    "-O2 -fPIC -std=gnu11 -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv "           \
    "-fno-strict-aliasing -fno-stack-protector -fno-common -fno-asynchronous-unwind-tables "       \
    "-fno-builtin -nostdinc -ftree-vectorize"
#define AVX2_OPTIONS COMMON_OPTIONS " -mavx2 -mfma -mbmi -mbmi2"

static const char *const options[ISA_COUNT] = {
#if defined(__x86_64__)
    [ISA_BASELINE] = COMMON_OPTIONS,
    [ISA_AVX2] = AVX2_OPTIONS,
    [ISA_AVX512] = AVX2_OPTIONS " -mavx512f -mavx512vl -mavx512bw -mavx512dq",
#else
    [ISA_NEON] = COMMON_OPTIONS,
#endif
};

/* -pipe keeps the compiler out of the temporary directory. With -w, any message is an error. */
#define PLUMBING "-w -Wno-return-type -pipe -c -x c - -o " CHILD_OUTPUT_PATH

enum {
    COMMAND_SIZE = 512
};

const char *native_options(isa_level isa) {
    return options[isa];
}

/* Asking a compiler for its version takes longer than libtcc takes for a dozen kernels, so it is
 * known by its file instead. The path keeps its links, as drivers act on the name they are run by.
 */
static bool identify(native_compiler *compiler) {
    char real[PATH_MAX];
    struct stat facts;
    if (access(compiler->path, X_OK) != 0 || !realpath(compiler->path, real) ||
        stat(real, &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    const int64_t version[] = {facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
    XXH64_hash_t digest =
        XXH3_64bits_withSeed(real, strlen(real), XXH3_64bits(version, sizeof version));
    snprintf(compiler->identity, sizeof compiler->identity, "%.64s %016llx", basename(real),
             (unsigned long long)digest);
    return true;
}

static bool find_in(const char *directory, size_t length, const char *name,
                    native_compiler *compiler) {
    return snprintf(compiler->path, sizeof compiler->path, "%.*s%s%s", (int)length, directory,
                    length ? "/" : "", name) < (int)sizeof compiler->path &&
           identify(compiler);
}

/* Relative entries are passed over: the working directory must not choose what is run. */
static bool find_on_path(const char *name, native_compiler *compiler) {
    for (const char *entry = secure_getenv("PATH"); entry && *entry;) {
        size_t length = strcspn(entry, ":");
        if (*entry == '/' && find_in(entry, length, name, compiler))
            return true;
        entry += length + (entry[length] == ':');
    }
    return false;
}

static bool find(const char *name, native_compiler *compiler) {
    if (strcmp(name, "auto") == 0)
        return find_on_path("cc", compiler) || find_on_path("gcc", compiler) ||
               find_on_path("clang", compiler);
    if (!strchr(name, '/'))
        return find_on_path(name, compiler);
    char directory[PATH_MAX] = "";
    return (*name == '/' || getcwd(directory, sizeof directory)) &&
           find_in(directory, strlen(directory), name, compiler);
}

bool native_find(const char *name, native_compiler *compiler) {
    if (find(name, compiler))
        return true;
    memset(compiler, 0, sizeof *compiler);
    return false;
}

static jf_status judge(const char *path, child_result *result) {
    size_t length = strlen(result->messages);
    while (length > 0 && result->messages[length - 1] == '\n')
        result->messages[--length] = '\0';

    /* The assembler makes a sound object even of a failed compile's partial output, so where the
     * status is lost only silence shows success. */
    bool lost = result->status == CHILD_STATUS_LOST;
    object_view view;
    if ((lost ? length == 0 : result->status == 0) && object_inspect(result->output, &view))
        return JF_OK;

    char cause[64];
    if (length > 0)
        return fail(JF_ERROR_COMPILE, "%s cannot compile a kernel: %s", path, result->messages);
    if (lost || result->status == 0)
        snprintf(cause, sizeof cause, "it wrote no object for this machine");
    else if (WIFSIGNALED(result->status))
        snprintf(cause, sizeof cause, "it was killed by signal %d", WTERMSIG(result->status));
    else
        snprintf(cause, sizeof cause, "it exited with status %d", WEXITSTATUS(result->status));
    return fail(JF_ERROR_COMPILE, "%s cannot compile a kernel: %s", path, cause);
}

jf_status native_compile(const native_compiler *compiler, isa_level isa, urgency priority,
                         const char *source, object_code *object) {
    *object = (object_code){0};
    char command[COMMAND_SIZE], *rest = command;
    snprintf(command, sizeof command, "%s " PLUMBING, options[isa]);
    char *arguments[COMMAND_SIZE / 2 + 2] = {(char *)compiler->path};
    for (int i = 1; rest; i++)
        arguments[i] = strsep(&rest, " ");

    child_result result;
    TRY(child_run(arguments, source, priority, &result));
    jf_status status = judge(compiler->path, &result);
    free(result.messages);
    if (status == JF_OK)
        *object = result.output;
    else
        free(result.output.bytes);
    return status;
}

void native_stop(void) {
    child_stop_all();
}

bool native_is_stopped(void) {
    return child_is_stopped();
}

void native_resume(void) {
    child_resume();
}
