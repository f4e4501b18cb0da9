/* Starts and joins the threads that promote kernels and write the cache. */
#include "runtime/worker.h"

#include <signal.h>

bool worker_start(worker *self, void *(*run)(void *), const char *name) {
    if (self->running)
        return true;
    if (self->joinable)
        pthread_join(self->thread, NULL);

    /* A thread inherits the mask, so there is no moment at which it could take the host's signal.
     */
    sigset_t all, host;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &host);
    self->running = self->joinable = pthread_create(&self->thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &host, NULL);
    if (self->running)
        pthread_setname_np(self->thread, name);
    return self->running;
}

void worker_join(worker *self, pthread_mutex_t *lock) {
    if (!self->joinable)
        return;
    pthread_t thread = self->thread;
    self->joinable = false;
    pthread_mutex_unlock(lock);
    pthread_join(thread, NULL);
    pthread_mutex_lock(lock);
}
