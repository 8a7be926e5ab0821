/* A source whose database is the test, writing through the real mirror writer. This stands in for
 * the replication agent, whose threads have no place in a simulation. */
#pragma once

#include "replication/mirror_writer.h"
#include "tests/support/simulation/world.h"

struct connector {
    world *home;
    relation *definition;
    VECTOR(relation *) mirrors;
};

/* Adds a source on agent a1 to the catalog. */
connector source_make(world *home);
void source_end(connector *self);
/* `columns` and `key` are as for relation_from_text(). Given a name again, it redefines that
 * mirror. Returns once both agents know. */
const relation *source_define_mirror(connector *self, const char *name, const char *columns,
                                     const char *key);

/* Tries until the agent answers. */
mirror_writer *source_connect(connector *self);
/* Waits until all the writer's commits are durable. */
bool source_settle(connector *self, mirror_writer *writer, error *err);
