/* CZMQ's actors, safe from signals. One that interrupts zactor_new() or zactor_destroy() makes it
 * return before the thread has started or ended. */
#pragma once

#include <czmq.h>

/* The thread takes no signals. */
zactor_t *actor_start(zactor_fn *run, void *context);
/* Waits for its end. It may be NULL. */
void actor_end(zactor_t **self);
