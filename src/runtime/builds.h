/* A build is one compiled form of a kernel, loaded and ready to call. */
#ifndef JF_RUNTIME_BUILDS_H
#define JF_RUNTIME_BUILDS_H

#include "abi.h"
#include "format.h"
#include "runtime/disk.h"
#include "runtime/profile.h"
#include "runtime/tuning.h"

typedef struct build_request {
    const profile *profile;
    const char *key;
    size_t length;
    int stage_count;
    urgency priority;
} build_request;

typedef struct build {
    loaded_code code; /* for code_unload */
    stage_function stages[KERNEL_MAX_STAGES];
    disk_address address;        /* has the tier and instruction set, even with no cache */
    int64_t earlier_nanoseconds; /* the run time that the cache had on record */
    tuner tuning;
} build;

/* The hash under which the cache keeps a key, and its start as `jitcache list` prints it. */
store_hash build_hash(const char *key, size_t length);
short_text build_name(const char *key, size_t length);

/* For a launch that is waiting: the best stored build that the profile allows, or a new one. */
jf_status build_for_launch(const build_request *request, build *result);

/* A native build, at low priority. The profile must have a compiler. */
jf_status build_for_promotion(const build_request *request, build *result);

/* Fills in compiles, native_compiles and disk_hits. */
void builds_count(jf_statistics *statistics);

#endif
