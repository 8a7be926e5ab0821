/* What a statement knows of its session, on whichever agent it runs. */
#pragma once

#include "base/batch.h"
#include "sql/plan/session_facts.h"
#include "topics/message.h"

/* With every setting at its default. */
session_facts *facts_new(const char *user, const char *database, int32_t process_id, arena *memory);

/* As the `session` of a request. */
void facts_pack(const session_facts *self, buffer *out);
/* A request without one, whose `packed` is NULL, gets the defaults. */
session_facts *facts_unpack(const msgpack_object *packed, arena *memory, error *err);

/* The answer to SHOW, or with no name to SHOW ALL. */
batch *facts_show(session_facts *self, identifier name, arena *memory, error *err);
