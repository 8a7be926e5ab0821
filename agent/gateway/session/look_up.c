/* The short cut for a prepared statement that finds one row by its key. */
#include "agent/gateway/plans/plan_cache.h"
#include "agent/gateway/session/state.h"

typedef struct {
    partition *home;
    lookup_reach reach;
    arena *memory;
} lookup_call;

static const batch *run_lookup(const plan *lookup, void *context)
{
    const lookup_call *call = context;
    return point_lookup_run(lookup, call->home, call->reach, call->memory);
}

const batch *session_look_up(session *self, const prepared *source, const value *values,
                             lookup_reach reach, arena *memory)
{
    gateway *door = self->door;
    const catalog *relations = door->home->catalog;
    /* After DDL a portal has to check that the result's columns are still the same. */
    if (source->subject != source->shape.tree || source->catalog_version != relations->version ||
        transaction_phase_of(door, self->peer) != TRANSACTION_NONE)
        return NULL;
    const parameters given = {.types = source->shape.parameter_types,
                              .values = values,
                              .count = source->shape.parameter_count,
                              .zone = self->config.zone,
                              .user_id = self->user_id};
    return plan_cache_with_lookup(door->plans, source->sql, relations, given, run_lookup,
                                  &(lookup_call){door->home, reach, memory});
}
