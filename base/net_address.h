/* Binding and connecting ZeroMQ sockets, with errors that a user can act on. */
#pragma once

#include "base/error.h"

bool net_address_attach(void *zmq_socket, bool binds, const char *endpoint, error *err);
