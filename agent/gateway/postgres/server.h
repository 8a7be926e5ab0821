/* The door for PostgreSQL's clients (docs/postgres.md): their sockets, each with a conversation. */
#pragma once

#include "agent/gateway/front_door.h"

/* `address` is numeric. */
front_door *postgres_server_new(gateway *door, const char *address, int port, error *err);
