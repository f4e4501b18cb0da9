/* What this machine's processors can do, and how many of them this process may use. */
#ifndef JF_BACKEND_CPU_H
#define JF_BACKEND_CPU_H

#include "base/target.h"

#include <stdbool.h>

/* The best that both the processor and the operating system support. */
isa_level cpu_isa(void);

/* "avx2", as the isa setting spells it. */
const char *isa_name(isa_level isa);

/* "x86-64-avx2", for a cache that machines of several kinds may share. */
const char *isa_target(isa_level isa);

/* Instruction sets with fused multiply-add all give the same bits. */
bool isa_has_fma(isa_level isa);

/* The processors in the affinity mask, within the cgroup quota. At least 1. */
int cpu_count(void);

/* The tightest quota of this process's cgroups and their ancestors, rounded up to whole processors,
 * or INT_MAX. `membership` is /proc/self/cgroup, and `mount` is /sys/fs/cgroup. */
int cpu_quota(const char *membership, const char *mount);

#endif
