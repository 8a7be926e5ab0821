/* Plain TCP, for the doors that do not speak ZeroMQ. No socket here blocks. */
#pragma once

#include "base/error.h"

/* `address` is numeric. Returns a descriptor, or -1. */
int tcp_listen(const char *address, int port, error *err);
/* A connection that sends without delay, and that breaks about two minutes after its idle peer has
 * vanished. Returns -1 with errno set if there is none. */
int tcp_accept(int listener);
