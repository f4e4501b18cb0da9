/* Loads the back ends as Python does, with RTLD_LOCAL, into a program that links none of their
 * dependencies. The argument is the library. */
#include "check.h"

#include <dlfcn.h>

static void *plugin;

static void kernels_reach_the_librarys_dependencies(void) {
    CHECK(!dlsym(RTLD_DEFAULT, "Sleef_exp2_u10"));
    double (*evaluate)(void) = (double (*)(void))dlsym(plugin, "plugin_evaluate");
    CHECK(evaluate && evaluate() == 14);
}

static void libtcc_is_not_exported(void) {
    const char *const names[] = {"load", "file", "tok", "tcc_new", "libtcc_exit", "libtcc_stdout"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        CHECK(!dlsym(plugin, names[i]));
}

int main(int count, char **arguments) {
    plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        return 2;
    }
    RUN(kernels_reach_the_librarys_dependencies);
    RUN(libtcc_is_not_exported);
    return finish();
}
