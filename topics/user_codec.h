/* The users and grants of a catalog, as msgpack. */
#pragma once

#include "base/users.h"
#include "topics/message.h"

/* Adds its fields to the catalog's map; none until users are set up. */
void pack_users(map_writer *map, const user_list *users);
/* `out` starts empty, and is to be freed even after a failure. */
bool unpack_users(const msgpack_object *map, user_list *out, error *err);
