/* Settings: one table, which serves the environment, jf_set_option and Python. Any thread may call
 * these. The numeric getters take no lock. */
#ifndef JF_RUNTIME_SETTINGS_H
#define JF_RUNTIME_SETTINGS_H

#include "base/device_id.h"
#include "base/target.h"
#include "jitfuse.h"

#include <limits.h>

enum {
    MAX_THREADS = 256
};

/* Fails, naming the variable and what it takes, while the environment holds a bad value that
 * settings_set has not replaced. The getters then give the default. */
jf_status settings_check(void);

jf_status settings_set(const char *name, const char *value);
jf_status settings_get(const char *name, char *value, size_t size);

int settings_threads(void);

/* This many processes run on this one's CPUs, so by default it takes only its share of them. */
void settings_share_cpus(int processes);

/* The best that the CPU has, within the cap. */
isa_level settings_isa(void);

/* SIZE_MAX if there is none. */
size_t settings_memory_limit(void);

int64_t settings_cache_limit(void);

typedef enum matmul_policy {
    MATMUL_AUTO,
    MATMUL_TILED,
    MATMUL_ONEDNN,
    MATMUL_CBLAS,
} matmul_policy;

matmul_policy settings_matmul(void);

bool settings_tuning(void);

device_id settings_device(void);

/* SIZE_MAX if there is none. */
size_t settings_device_memory_limit(void);

bool settings_cpu_share(void);

typedef enum tier_policy {
    POLICY_AUTO,
    POLICY_TCC,
    POLICY_NATIVE,
} tier_policy;

/* The settings that decide which code serves a key. */
typedef struct code_settings {
    tier_policy policy;
    isa_level isa;
    char compiler[PATH_MAX];
    char cache[PATH_MAX]; /* an absolute path, or empty for no cache */
} code_settings;

/* Changes with every settings_set. Never 0. */
uint64_t settings_generation(void);

/* Copies them as they are at one instant, and returns its generation. */
uint64_t settings_for_code(code_settings *copy);

/* A row of the table, in the words of docs/settings.md. */
typedef struct setting_description {
    const char *name, *variable, *values, *default_value, *meaning;
} setting_description;

/* NULL past the last. */
const setting_description *settings_describe(int index);

#endif
