/* PoCL and the LLVM inside it take over a dozen signals as they start, and their threads inherit
 * the mask of the one that starts them. A compiler also needs more stack than a host's thread may
 * have. */
#include "device/state.h"

#include <signal.h>
#include <stdio.h>

#include "base/error.h"

typedef struct errand {
    jf_status (*work)(void *);
    void *argument;
    jf_status status;
    char message[ERROR_MESSAGE_SIZE];
} errand;

static void *run_errand(void *given) {
    errand *task = given;
    float_mode_enter();
    stack_t own_stack; /* for signals: LLVM puts in another, which a sanitizer would then unmap */
    sigaltstack(NULL, &own_stack);
    task->status = task->work(task->argument);
    sigaltstack(&own_stack, NULL);
    if (task->status != JF_OK)
        snprintf(task->message, sizeof task->message, "%s", error_message());
    return NULL;
}

jf_status start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host);
    int refused = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &host, NULL);
    if (refused)
        return fail(JF_ERROR_MEMORY, "cannot start a thread");
    pthread_setname_np(*thread, "jitfuse-device");
    return JF_OK;
}

jf_status run_sheltered(jf_status (*work)(void *), void *argument, bool starting) {
    struct sigaction hosts[NSIG] = {0};
    for (int number = 1; starting && number < NSIG; number++)
        sigaction(number, NULL, &hosts[number]);

    errand task = {.work = work, .argument = argument};
    pthread_t thread;
    TRY(start_quiet_thread(&thread, run_errand, &task));
    pthread_join(thread, NULL);

    for (int number = 1; starting && number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != hosts[number].sa_handler)
            sigaction(number, &hosts[number], NULL);
    }
    return task.status == JF_OK ? JF_OK : fail(task.status, "%s", task.message);
}
