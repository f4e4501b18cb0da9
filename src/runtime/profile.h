/* A profile is all that decides which code serves a key: the settings, and the compiler they name.
 * Equal profiles are one object, which never changes, so a pointer can stand for it. */
#ifndef JF_RUNTIME_PROFILE_H
#define JF_RUNTIME_PROFILE_H

#include "backend/backend.h"
#include "runtime/settings.h"

typedef struct profile {
    tier_policy policy;
    isa_level isa;
    const char *cache;               /* NULL if there is none */
    const char *compiler_setting;    /* as the user gave it */
    const native_compiler *compiler; /* NULL if there is none, or the policy never uses one */
} profile;

/* Takes no lock unless a setting has changed. NULL means no memory. */
const profile *profile_current(void);

/* For when no kernel and no write to the cache is left. */
void profiles_free(void);

#endif
