/* Watches the sockets that libmicrohttpd does not: those of suspended connections, for a hang-up,
 * and those that it is closing while the client still sends. Closing one of the latter at once
 * would reset it, and the client would lose the reply that says why. */
#pragma once

#include "base/memory.h"

typedef struct watcher watcher;

/* Its descriptor is readable when it has work, and whenever `inner` is. */
watcher *watcher_new(int inner, error *err);
void watcher_destroy(watcher **self);
int watcher_descriptor(const watcher *self);

/* Sets the flag if the client hangs up before watcher_forget(). */
void watcher_follow(watcher *self, int socket, bool *has_hung_up);
void watcher_forget(watcher *self, int socket);

/* Keeps the socket open for a while, and drops what comes. The caller still closes its own. */
void watcher_drain(watcher *self, int socket, int64_t now_us);

/* Returns a deadline. */
int64_t watcher_step(watcher *self, int64_t now_us);
