/* A library works only under a launcher of its own family, so the launcher's variables choose it.
 */
#include "cluster/library.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/error.h"

mpi_library mpi;

static const struct launcher {
    const char *variable;
    bool counts; /* its value is the number of ranks */
    const char *libraries[4];
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", true, {"libmpi.so.40"}},
    {"PMI_SIZE", true, {"libmpich.so.12", "libmpi.so.12"}},
    {"PMI_PORT", false, {"libmpich.so.12", "libmpi.so.12"}},
    {"PMIX_RANK", false, {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"}},
};

static jf_status find_constants(void *library, mpi_library *found) {
    if ((found->world = (mpi_handle)dlsym(library, "ompi_mpi_comm_world"))) {
        found->self = (mpi_handle)dlsym(library, "ompi_mpi_comm_self");
        found->byte = (mpi_handle)dlsym(library, "ompi_mpi_byte");
        found->errors_return = (mpi_handle)dlsym(library, "ompi_mpi_errors_return");
        found->copy_nothing = dlsym(library, "OMPI_C_MPI_COMM_NULL_COPY_FN");
        return JF_OK;
    }
    if (!dlsym(library, "MPIR_Dup_fn"))
        return fail(JF_ERROR_CLUSTER, "the MPI library has neither Open MPI's ABI nor MPICH's");
    found->world = 0x44000000;
    found->self = 0x44000001;
    found->byte = 0x4c00010d;
    found->errors_return = 0x54000001;
    found->status_ignore = 1;
    return JF_OK;
}

static jf_status bind_to(void *library) {
    mpi_library found = {0};
    const char *missing = NULL;
#define FIND(name, ...)                                                                            \
    if (!(*(void **)&found.name = dlsym(library, "MPI_" #name)))                                   \
        missing = #name;
    MPI_FUNCTIONS(FIND)
#undef FIND
    if (missing)
        return fail(JF_ERROR_CLUSTER, "the MPI library lacks MPI_%s", missing);
    TRY(find_constants(library, &found));
    mpi = found;
    return JF_OK;
}

static jf_status load_for(const struct launcher *launcher) {
    fail(JF_ERROR_CLUSTER, "an MPI launcher started this process (%s is set), but no library loads",
         launcher->variable);
    for (const char *const *name = launcher->libraries; *name; name++) {
        void *library = dlopen(*name, RTLD_NOW | RTLD_GLOBAL);
        if (library)
            return bind_to(library);
        fail(JF_ERROR_CLUSTER, "%s: %s", error_message(), dlerror());
    }
    return JF_ERROR_CLUSTER;
}

jf_status mpi_load(int *started) {
    const struct launcher *launcher = launchers, *end = *(&launchers + 1);
    const char *value = NULL;
    while (launcher < end && !(value = getenv(launcher->variable)))
        launcher++;
    *started = value && launcher->counts ? (int)strtol(value, NULL, 10) : 0;
    if (*started == 1)
        return JF_OK;

    int (*hosts_initialized)(int *), initialised = 0;
    *(void **)&hosts_initialized = dlsym(RTLD_DEFAULT, "MPI_Initialized");
    if (!hosts_initialized)
        return value ? load_for(launcher) : JF_OK;
    hosts_initialized(&initialised);
    return value || initialised ? bind_to(RTLD_DEFAULT) : JF_OK;
}

jf_status mpi_check(int code) {
    if (!code)
        return JF_OK;
    char text[LONGEST_MPI_ERROR] = "";
    mpi.Error_string(code, text, &(int){0});
    return fail(JF_ERROR_CLUSTER, "MPI has failed: %s", text);
}
