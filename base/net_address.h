/* Binding and connecting ZeroMQ sockets, with errors that a user can act on. */
#pragma once

#include "base/error.h"

bool net_address_attach(void *zmq_socket, bool binds, const char *endpoint, error *err);
/* An errno of binding or connecting, with its remedy. */
const char *net_address_explain(int cause);
