/* The door for PostgreSQL's clients (docs/postgres.md): their sockets, each with a conversation. */
#pragma once

#include "agent/gateway/front_door.h"
#include "base/certificates.h"

/* `address` is numeric. With `tls`, every session is encrypted. */
front_door *postgres_server_new(gateway *door, const char *address, int port,
                                const credentials *tls, error *err);
