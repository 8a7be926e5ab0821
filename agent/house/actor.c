#include "agent/house/actor.h"

static sigset_t block_stop_signals(void)
{
    sigset_t blocked, usual;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, &usual);
    return usual;
}

zactor_t *actor_start(zactor_fn *run, void *context)
{
    const sigset_t usual = block_stop_signals();
    zactor_t *self = zactor_new(run, context);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return self;
}

void actor_end(zactor_t **self)
{
    const sigset_t usual = block_stop_signals();
    zactor_destroy(self);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
