/* The registry of hooks. A word's entry lasts until a shutdown, so an expansion can hold its name
 * with no lock. The hook itself is looked up at each use, so one that was removed is not started
 * again. */
#include "codegen/user_internal.h"

#include "base/error.h"
#include "base/fork.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct registration {
    struct registration *next;
    jf_hook *hook; /* NULL once removed */
    void *context;
    char word[];
} registration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static registration *registrations;
static size_t registration_count;

static registration *find(const char *word) {
    registration *found = registrations;
    while (found && strcmp(found->word, word) != 0)
        found = found->next;
    return found;
}

static registration *add(const char *word) {
    registration *added = malloc(sizeof *added + strlen(word) + 1);
    if (!added)
        return NULL;
    stpcpy(added->word, word);
    added->next = registrations;
    registrations = added;
    registration_count++;
    return added;
}

jf_status user_set_hook(const char *word, jf_hook *hook, void *context) {
    if (!user_is_identifier(word))
        return fail(JF_ERROR_VALUE, "a hook's word must be an identifier, not '%s'",
                    word ? word : "");
    pthread_mutex_lock(&lock);
    registration *found = find(word);
    if (!found && hook)
        found = add(word);
    if (found) {
        found->hook = hook;
        found->context = context;
    }
    pthread_mutex_unlock(&lock);
    return found || !hook ? JF_OK : fail_memory();
}

static const char *run_hook(void *host, const jfpp_call *call, const char **error) {
    (void)host;
    pthread_mutex_lock(&lock);
    const registration *found = find(call->word);
    jf_hook *hook = found ? found->hook : NULL;
    void *context = found ? found->context : NULL;
    pthread_mutex_unlock(&lock);
    if (!hook) {
        *error = "the hook was removed";
        return NULL;
    }
    return hook(call->name, (int)call->argument_count, call->arguments, call->statement, error,
                context);
}

jf_status user_list_hooks(jfpp_hook **hooks, size_t *count) {
    pthread_mutex_lock(&lock);
    *hooks = calloc(registration_count + 1, sizeof **hooks);
    *count = 0;
    for (const registration *at = registrations; at && *hooks; at = at->next)
        if (at->hook)
            (*hooks)[(*count)++] = (jfpp_hook){at->word, run_hook};
    pthread_mutex_unlock(&lock);
    return *hooks ? JF_OK : fail_memory();
}

HOLD_ACROSS_FORK(lock)

void user_forget_hooks(void) {
    pthread_mutex_lock(&lock);
    for (registration *next; registrations; registrations = next) {
        next = registrations->next;
        free(registrations);
    }
    registration_count = 0;
    pthread_mutex_unlock(&lock);
}
