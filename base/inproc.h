/* Makes inproc:// behave as tcp:// does. ZeroMQ alone queues for a name that nobody has bound, does
 * not tell when its holder closes, and never connects again. Any thread may call these. */
#pragma once

#include <stdint.h>

#include "base/error.h"

bool inproc_is_endpoint(const char *endpoint);
bool inproc_is_bound(const char *endpoint);

bool inproc_bind(void *zmq_socket, const char *endpoint, error *err);
/* Gives up a socket's names, before it is closed. */
void inproc_release(void *zmq_socket);

/* A socket's wish to be connected to whoever holds a name. Each binding has a number of its own. */
typedef struct {
    char *endpoint;
    uint64_t binding; /* that it is connected to now, or 0 */
    uint64_t last_binding;
} inproc_dial;

/* Brings the connection up to date. */
void inproc_redial(void *zmq_socket, inproc_dial *dial);

/* Tells a thread that some name was bound or released. */
typedef struct {
    int descriptor; /* is readable then; -1 until the watch is started */
    uint64_t seen;
} inproc_watch;

bool inproc_watch_start(inproc_watch *self, error *err);
void inproc_watch_stop(inproc_watch *self);
/* Whether that has happened since the last call. It costs no system call if not. */
bool inproc_watch_has_news(inproc_watch *self);
