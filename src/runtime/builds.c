/* Chooses among a key's stored rows, and compiles and stores a new one when none will do. */
#include "runtime/builds.h"

#include "backend/cpu.h"
#include "base/error.h"
#include "codegen/source.h"
#include "runtime/trace.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static _Atomic uint64_t compiles, native_compiles, disk_hits;

store_hash build_hash(const char *key, size_t length) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, key, length);
    XXH3_128bits_update(&state, source_build_digest, strlen(source_build_digest));
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(&state));
    store_hash hash;
    memcpy(hash.bytes, canonical.digest, sizeof hash.bytes);
    return hash;
}

short_text build_name(const char *key, size_t length) {
    store_hash hash = build_hash(key, length);
    short_text name = {0};
    for (int i = 0; i < SHORT_HASH_DIGITS; i++)
        name.text[i] = "0123456789abcdef"[hash.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return name;
}

static void trace_build(const char *category, const char *outcome, const build_request *request,
                        const char *tier, int64_t began) {
    if (!began)
        return;
    short_text kernel = build_name(request->key, request->length);
    const trace_detail details[] = {{"kernel", kernel.text, 0}, {"tier", tier, 0}, {0}};
    trace_span(category, outcome, began, clock_nanoseconds() - began, details);
}

/* Where this profile would store a build of its own. */
static disk_address address_of(const profile *active, store_hash hash, code_tier tier) {
    disk_address address = {
        .directory = active->cache, .hash = hash, .tier = tier, .isa = active->isa};
    snprintf(address.compiler, sizeof address.compiler, "%s",
             tier == TIER_TCC   ? "libtcc"
             : active->compiler ? active->compiler->identity
                                : "");
    return address;
}

static jf_status load(const build_request *request, const disk_address *address, object_code object,
                      build *result) {
    static const char *const names[] = {"stage0", "stage1", "stage2", "stage3",
                                        "stage4", "stage5", "stage6", "stage7"};
    _Static_assert(sizeof names / sizeof *names == KERNEL_MAX_STAGES, "a name for each stage");
    /* Loading takes the dynamic linker's lock, which a dlclose holds while it waits for us. */
    if (request->priority == URGENCY_BACKGROUND && native_is_stopped())
        return fail(JF_ERROR_COMPILE, "the runtime is stopping");
    loaded_function functions[KERNEL_MAX_STAGES];
    *result = (build){.address = *address};
    TRY(code_load(object, address->isa, request->stage_count, names, functions, &result->code));
    for (int i = 0; i < request->stage_count; i++)
        result->stages[i] = (stage_function)functions[i];
    return JF_OK;
}

/* An address with no compiler takes any. A row that will not load is passed over in silence: the
 * compile that follows either replaces it or meets the same fault and reports it. */
static bool load_row(const build_request *request, store_rows found, const disk_address *address,
                     build *result) {
    store_identity wanted = disk_identity(address);
    for (size_t i = 0; i < found.count; i++) {
        const store_row *row = &found.rows[i];
        if (strcmp(row->identity.tier, wanted.tier) != 0 ||
            strcmp(row->identity.target, wanted.target) != 0 ||
            strcmp(row->identity.options, wanted.options) != 0 ||
            (*wanted.compiler && strcmp(row->identity.compiler, wanted.compiler) != 0))
            continue;
        object_code object = {(void *)row->code, row->code_size};
        if (load(request, address, object, result) != JF_OK)
            continue;
        snprintf(result->address.compiler, sizeof result->address.compiler, "%s",
                 row->identity.compiler);
        result->earlier_nanoseconds = row->run_nanoseconds;
        tuner_read(&result->tuning, row->tuning);
        disk_hits++;
        return true;
    }
    return false;
}

/* A machine that cannot build its own takes narrower code too, if that gives the same bits. */
static bool load_native_row(const build_request *request, store_rows found, store_hash hash,
                            build *result) {
    disk_address address = address_of(request->profile, hash, TIER_NATIVE);
    while (!load_row(request, found, &address, result)) {
        if (request->profile->compiler || address.isa == 0 || !isa_has_fma(address.isa - 1))
            return false;
        address.isa--;
    }
    return true;
}

static bool load_stored(const build_request *request, store_hash hash, tier_policy policy,
                        build *result) {
    int64_t began = request->profile->cache ? trace_begin() : 0;
    store_rows found = disk_find(request->profile->cache, hash, request->key);
    disk_address tiny = address_of(request->profile, hash, TIER_TCC);
    bool loaded = (policy != POLICY_TCC && load_native_row(request, found, hash, result)) ||
                  (policy != POLICY_NATIVE && load_row(request, found, &tiny, result));
    store_rows_free(&found);
    trace_build("cache", loaded ? "cache hit" : "cache miss", request,
                loaded ? tier_name(result->address.tier) : "", began);
    return loaded;
}

static jf_status compile(const build_request *request, store_hash hash, code_tier tier,
                         build *result) {
    const profile *active = request->profile;
    urgency priority = request->priority;
    int64_t began = trace_begin();
    char *source;
    TRY(source_from_key(request->key, tier, active->isa, &source));
    object_code object;
    jf_status status =
        tier == TIER_TCC ? tiny_compile(source, &object)
                         : native_compile(active->compiler, active->isa, priority, source, &object);
    disk_address address = address_of(active, hash, tier);
    if (status == JF_OK)
        status = load(request, &address, object, result);
    if (status == JF_OK) {
        compiles += priority == URGENCY_FOREGROUND;
        native_compiles += tier == TIER_NATIVE;
        disk_write *writes = NULL;
        disk_add_row(&writes, &address, request->key, source, object);
        disk_submit(writes);
    }
    free(object.bytes);
    free(source);
    const char *name = priority == URGENCY_FOREGROUND ? "compile" : "promote";
    trace_build("compile", status == JF_OK ? name : "failed compile", request, tier_name(tier),
                began);
    return status;
}

static jf_status fail_no_compiler(const char *setting) {
    if (strcmp(setting, "auto") == 0)
        return fail(JF_ERROR_COMPILE,
                    "the native tier needs a C compiler, and none of cc, gcc and clang is on PATH; "
                    "set JITFUSE_CC to one, or JITFUSE_TIER to auto");
    return fail(JF_ERROR_COMPILE,
                "the native tier needs a C compiler, and '%s' (JITFUSE_CC) is not a program that "
                "can be found and run",
                setting);
}

jf_status build_for_launch(const build_request *request, build *result) {
    const profile *active = request->profile;
    store_hash hash = build_hash(request->key, request->length);
    if (load_stored(request, hash, active->policy, result))
        return JF_OK;
    if (active->policy != POLICY_NATIVE)
        return compile(request, hash, TIER_TCC, result);
    if (!active->compiler)
        return fail_no_compiler(active->compiler_setting);
    return compile(request, hash, TIER_NATIVE, result);
}

jf_status build_for_promotion(const build_request *request, build *result) {
    build_request later = *request;
    later.priority = URGENCY_BACKGROUND;
    /* Another process may have promoted it since this one looked. */
    store_hash hash = build_hash(request->key, request->length);
    if (load_stored(&later, hash, POLICY_NATIVE, result))
        return JF_OK;
    return compile(&later, hash, TIER_NATIVE, result);
}

void builds_count(jf_statistics *statistics) {
    statistics->compiles = compiles;
    statistics->native_compiles = native_compiles;
    statistics->disk_hits = disk_hits;
}
