/* Settings: one table, which serves the environment, jf_set_option and Python. Any thread may call
 * these. The numeric getters take no lock. */
#ifndef JF_RUNTIME_SETTINGS_H
#define JF_RUNTIME_SETTINGS_H

#include "base/target.h"
#include "jitfuse.h"

enum {
    MAX_THREADS = 256
};

/* Fails, naming the variable and what it takes, while the environment holds a bad value that
 * settings_set has not replaced. The getters then give the default. */
jf_status settings_check(void);

jf_status settings_set(const char *name, const char *value);
jf_status settings_get(const char *name, char *value, size_t size);

int settings_threads(void);

/* The best that the CPU has, within the cap. */
isa_level settings_isa(void);

/* SIZE_MAX if there is none. */
size_t settings_memory_limit(void);

#endif
