/* Interns profiles, and remembers which one the present settings give. */
#include "runtime/profile.h"

#include "base/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct interned {
    profile view;
    struct interned *next;
    _Atomic uint64_t generation; /* the latest of the settings that is known to give this profile */
    code_settings settings;
    native_compiler compiler;
} interned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static interned *all;
static interned *_Atomic latest;

static bool same(const interned *a, const interned *b) {
    return a->settings.policy == b->settings.policy && a->settings.isa == b->settings.isa &&
           strcmp(a->settings.cache, b->settings.cache) == 0 &&
           strcmp(a->settings.compiler, b->settings.compiler) == 0 &&
           strcmp(a->compiler.path, b->compiler.path) == 0 &&
           strcmp(a->compiler.identity, b->compiler.identity) == 0;
}

static const profile *refresh(void) {
    interned *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return NULL;
    const code_settings *settings = &fresh->settings;
    uint64_t generation = settings_for_code(&fresh->settings);
    bool has_compiler =
        settings->policy != POLICY_TCC && native_find(settings->compiler, &fresh->compiler);
    fresh->view = (profile){
        .policy = settings->policy,
        .isa = settings->isa,
        .cache = *settings->cache ? settings->cache : NULL,
        .compiler_setting = settings->compiler,
        .compiler = has_compiler ? &fresh->compiler : NULL,
    };

    pthread_mutex_lock(&lock);
    interned *found = all;
    while (found && !same(found, fresh))
        found = found->next;
    if (found) {
        free(fresh);
    } else {
        fresh->next = all;
        found = all = fresh;
    }
    found->generation = generation;
    latest = found;
    pthread_mutex_unlock(&lock);
    return &found->view;
}

const profile *profile_current(void) {
    interned *known = latest;
    return known && known->generation == settings_generation() ? &known->view : refresh();
}

void profiles_free(void) {
    pthread_mutex_lock(&lock);
    latest = NULL;
    for (interned *next; all; all = next) {
        next = all->next;
        free(all);
    }
    pthread_mutex_unlock(&lock);
}

HOLD_ACROSS_FORK(lock)
