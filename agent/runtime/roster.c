#include "agent/runtime/roster.h"

#define DOWN_AFTER_TICKS 16

roster_entry *roster_find(roster *self, uint64_t connector_id)
{
    VECTOR_EACH (entry, *self)
        if (entry->connector_id == connector_id)
            return entry;
    VECTOR_PUSH(*self,
                (roster_entry){.connector_id = connector_id, .state = "starting", .lag = -1});
    return &self->items[self->count - 1];
}

void roster_tick(roster *self, const catalog *relations, const char *agent)
{
    for (size_t at = self->count; at-- > 0;)
        if (!catalog_find_id(relations, self->items[at].connector_id))
            VECTOR_REMOVE(*self, at);
    VECTOR_EACH (each, relations->relations) {
        if (relation_is_connector(*each) && strcmp((*each)->partition, agent) == 0) {
            roster_entry *entry = roster_find(self, (*each)->id);
            entry->silent_ticks += !roster_entry_is_down(entry);
        }
    }
}

bool roster_entry_is_down(const roster_entry *self)
{
    return self->silent_ticks >= DOWN_AFTER_TICKS;
}

bool roster_check_up(const roster *self, const relation *connector, error *err)
{
    const char *kind = relation_kind_name(connector->kind);
    VECTOR_EACH (entry, *self) {
        if (entry->connector_id != connector->id)
            continue;
        if (roster_entry_is_down(entry))
            return error_set(err, SQLSTATE_WRONG_STATE,
                             "%s %s is down, as no replication agent runs it; start one with "
                             "'weir replicate'",
                             kind, connector->name);
        if (strcmp(entry->state, "retrying") == 0)
            return error_set(err, SQLSTATE_WRONG_STATE, "%s %s is retrying: %s", kind,
                             connector->name, entry->trouble);
    }
    return true;
}
