/* Detects the instruction set, and counts processors from the affinity mask and cgroup files. */
#include "backend/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

static const struct {
    const char *name, *target;
    bool has_fma;
} levels[ISA_COUNT] = {
#if defined(__x86_64__)
    [ISA_BASELINE] = {"baseline", "x86-64-baseline", false},
    [ISA_AVX2] = {"avx2", "x86-64-avx2", true},
    [ISA_AVX512] = {"avx512", "x86-64-avx512", true},
#else
    [ISA_NEON] = {"neon", "aarch64-neon", true},
#endif
};

isa_level cpu_isa(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    /* Older compilers' built-in does not know F16C. */
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C))
        return ISA_BASELINE;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return ISA_BASELINE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq"))
        return ISA_AVX2;
    return ISA_AVX512;
#else
    return ISA_NEON;
#endif
}

const char *isa_name(isa_level isa) {
    return levels[isa].name;
}

const char *isa_target(isa_level isa) {
    return levels[isa].target;
}

bool isa_has_fma(isa_level isa) {
    return levels[isa].has_fma;
}

/* The number in a file's first or second field; 0 if it is missing or a word such as "max". */
static long long read_field(const char *mount, const char *group, const char *name, int field) {
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s%s/%s", mount, group, name) >= (int)sizeof path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *text = fgets(line, sizeof line, file);
    fclose(file);
    if (text && field == 1)
        text = strchr(text, ' ');
    return text ? strtoll(text, NULL, 10) : 0;
}

/* Walks up to the root, which is also where a container sees its own group. Consumes `group`. */
static int group_quota(const char *mount, char *group, bool unified) {
    int tightest = INT_MAX;
    for (;;) {
        long long quota = read_field(mount, group, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
        long long period = unified ? read_field(mount, group, "cpu.max", 1)
                                   : read_field(mount, group, "cpu.cfs_period_us", 0);
        if (quota > 0 && period > 0 && (quota - 1) / period < tightest)
            tightest = (int)((quota - 1) / period + 1);
        char *slash = strrchr(group, '/');
        if (!slash)
            return tightest;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

int cpu_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    int tightest = INT_MAX;
    char line[PATH_MAX], hierarchy[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        /* "number:controllers:group", with no controllers in version 2. */
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool unified = *controllers == '\0';
        if (!unified && !lists_cpu(controllers))
            continue;
        snprintf(hierarchy, sizeof hierarchy, "%s%s", mount, unified ? "" : "/cpu");
        int quota = group_quota(hierarchy, group, unified);
        if (quota < tightest)
            tightest = quota;
    }
    fclose(file);
    return tightest;
}

int cpu_count(void) {
    /* One set holds 1024 processors, and Linux refuses a mask shorter than its own. */
    cpu_set_t mask[8];
    int count = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
    int quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return quota < count ? quota : count;
}
