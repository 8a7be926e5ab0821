#include "base/actor.h"

#include <openssl/crypto.h>

typedef struct {
    zactor_fn *run;
    void *context;
} part;

static sigset_t block_stop_signals(void)
{
    sigset_t blocked, usual;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, &usual);
    return usual;
}

/* Nobody joins an actor's thread, so the process may exit while that is still ending. Both would
 * then free what OpenSSL keeps for the thread. */
static void act(zsock_t *pipe, void *context)
{
    const part given = *(const part *)context;
    given.run(pipe, given.context);
    OPENSSL_thread_stop();
}

zactor_t *actor_start(zactor_fn *run, void *context)
{
    const sigset_t usual = block_stop_signals();
    zactor_t *self = zactor_new(act, &(part){run, context});
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return self;
}

void actor_end(zactor_t **self)
{
    const sigset_t usual = block_stop_signals();
    zactor_destroy(self);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
