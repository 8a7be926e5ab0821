/* `attend`, by which a running source or sink reports and hears of FLUSH; and `catch_up`, by which
 * FLUSH waits for them. */
#include "agent/gateway/connectors.h"

#include <stdio.h>

#include "agent/gateway/handlers.h"

#define ATTEND_WAIT_US SECOND_US
/* For a replication agent that has only just started. */
#define DOWN_GRACE_US (2 * SECOND_US)

bool connector_is_on(const relation *definition, relation_kind kind, const char *agent)
{
    return definition->kind == kind && strcmp(definition->partition, agent) == 0;
}

typedef struct {
    uint64_t connector_id, report, ticket;
    int64_t answer_at_us;
} attendance;

/* The catalog version that has the connector and its mirrors as they are now. */
static uint64_t version_of(const catalog *relations, uint64_t connector_id)
{
    uint64_t version = 0;
    VECTOR_EACH (each, relations->relations)
        if ((*each)->id == connector_id || (*each)->source_id == connector_id)
            version = MAX(version, (*each)->version);
    return version;
}

static bool step_attend(request *asked, void *state)
{
    const attendance *self = state;
    partition *home = asked->door->home;
    const roster_entry *entry = roster_find(&home->roster, self->connector_id);
    asked->deadline_us = self->answer_at_us;
    if (entry->reports == self->report && entry->issued == self->ticket &&
        clock_steady_us(home->host->clock) < self->answer_at_us)
        return true;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "ticket"), entry->issued);
    pack_uint(map_key(&answer, "version"), version_of(home->catalog, self->connector_id));
    return true;
}

/* One from before a restart is none of this agent's. */
static uint64_t later_ticket(const roster_entry *entry, uint64_t known, uint64_t given)
{
    return given > known && given <= entry->issued ? given : known;
}

static bool take_report(request *asked, roster_entry *entry, const char *replicator)
{
    map_reader *fields = &asked->fields;
    const char *state = map_string(fields, "state"), *trouble = map_string(fields, "trouble");
    const int64_t lag = map_int(fields, "lag");
    const uint64_t answered = map_uint(fields, "answered"), failed = map_uint(fields, "failed");
    if (fields->failed)
        return false;
    if (!*replicator || strlen(replicator) >= sizeof entry->replicator ||
        strlen(state) >= sizeof entry->state || strlen(trouble) >= sizeof entry->trouble)
        return error_set(&asked->err, SQLSTATE_PROTOCOL,
                         "a text in this report is empty or too long");
    snprintf(entry->replicator, sizeof entry->replicator, "%s", replicator);
    snprintf(entry->state, sizeof entry->state, "%s", state);
    snprintf(entry->trouble, sizeof entry->trouble, "%s", trouble);
    entry->lag = lag;
    entry->answered = later_ticket(entry, entry->answered, answered);
    entry->failed = later_ticket(entry, entry->failed, failed);
    entry->silent_ticks = 0;
    entry->reports++;
    return true;
}

bool handle_attend(request *asked)
{
    partition *home = asked->door->home;
    attendance *self = ARENA_NEW(asked->memory, attendance);
    self->connector_id = map_uint(&asked->fields, "connector_id");
    self->ticket = map_uint(&asked->fields, "ticket");
    const char *replicator = map_string(&asked->fields, "replicator");
    if (map_flag(&asked->fields, "wait"))
        self->answer_at_us = clock_steady_us(home->host->clock) + ATTEND_WAIT_US;
    if (asked->fields.failed)
        return false;
    const relation *named = catalog_find_id(home->catalog, self->connector_id);
    if (!named || !relation_is_connector(named) || !partition_owns(home, named))
        return error_set(&asked->err, SQLSTATE_UNAVAILABLE, "agent %s has no such source or sink",
                         home->agent);

    /* The broker chooses who runs it, but cannot stop one that has lost touch with the broker. */
    roster_entry *entry = roster_find(&home->roster, named->id);
    if (*entry->replicator && strcmp(entry->replicator, replicator) != 0 &&
        !roster_entry_is_down(entry))
        return error_set(&asked->err, SQLSTATE_WRONG_STATE, "replication agent %s still runs it",
                         entry->replicator);
    if (!take_report(asked, entry, replicator))
        return false;
    self->report = entry->reports;
    return request_defer(asked, step_attend, NULL, self);
}

typedef struct {
    uint64_t connector_id, ticket;
} claim;

typedef struct {
    relation_kind kind;
    uint64_t catalog_version;
    bool has_issued;
    VECTOR(claim) claims;
    int64_t grace_end_us;
} catch_up;

static void issue_tickets(request *asked, catch_up *self)
{
    partition *home = asked->door->home;
    VECTOR_EACH (each, home->catalog->relations) {
        if (!connector_is_on(*each, self->kind, home->name))
            continue;
        roster_entry *entry = roster_find(&home->roster, (*each)->id);
        /* Starting from the time keeps them apart from the tickets of earlier runs. */
        entry->issued =
            entry->issued ? entry->issued + 1 : (uint64_t)clock_wall_us(home->host->clock) + 1;
        ARENA_PUSH(asked->memory, self->claims, (claim){(*each)->id, entry->issued});
    }
    self->has_issued = true;
    /* The reports that are waiting have had their turn in this step. */
    asked->deadline_us = DEADLINE_NOW;
}

static bool step_catch_up(request *asked, void *state)
{
    catch_up *self = state;
    partition *home = asked->door->home;
    if (home->catalog->version < self->catalog_version)
        return true;
    if (!self->has_issued)
        issue_tickets(asked, self);
    const bool in_grace = clock_steady_us(home->host->clock) < self->grace_end_us;
    bool is_done = true;
    VECTOR_EACH (each, self->claims) {
        const relation *definition = catalog_find_id(home->catalog, each->connector_id);
        const roster_entry *entry = roster_find(&home->roster, each->connector_id);
        if (!definition || entry->answered >= each->ticket)
            continue;
        if ((entry->failed >= each->ticket || (roster_entry_is_down(entry) && !in_grace)) &&
            !roster_check_up(&home->roster, definition, &asked->err))
            return false;
        is_done = false;
    }
    if (is_done)
        request_reply(asked);
    return true;
}

bool handle_catch_up(request *asked)
{
    catch_up *self = ARENA_NEW(asked->memory, catch_up);
    self->kind = map_flag(&asked->fields, "sinks") ? RELATION_SINK : RELATION_SOURCE;
    self->catalog_version = map_uint(&asked->fields, "version");
    self->grace_end_us = clock_steady_us(asked->door->host->clock) + DOWN_GRACE_US;
    return !asked->fields.failed && request_defer(asked, step_catch_up, NULL, self);
}

static void pack_row(buffer *out, const catalog *relations, const relation *definition,
                     const roster_entry *entry)
{
    const bool is_down = !entry || roster_entry_is_down(entry);
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
    pack_string(map_key(&row, "state"), is_down ? "down" : entry->state);
    if (is_down) {
        pack_string(map_key(&row, "error"),
                    entry ? "no replication agent runs it" : "its agent does not answer");
        return;
    }
    pack_string(map_key(&row, "error"), *entry->trouble ? entry->trouble : NULL);
    pack_string(map_key(&row, "replicator"), *entry->replicator ? entry->replicator : NULL);
    if (entry->lag >= 0)
        pack_int(map_key(&row, definition->kind == RELATION_SOURCE ? "lag_bytes" : "lag_events"),
                 entry->lag);
}

static void pack_rows(buffer *out, partition *home, relation_kind kind, const char *agent,
                      bool is_own)
{
    size_t count = 0;
    VECTOR_EACH (each, home->catalog->relations)
        count += connector_is_on(*each, kind, agent);
    pack_array(out, count);
    VECTOR_EACH (each, home->catalog->relations)
        if (connector_is_on(*each, kind, agent))
            pack_row(out, home->catalog, *each,
                     is_own ? roster_find(&home->roster, (*each)->id) : NULL);
}

void connectors_pack_report(map_writer *report, const gateway *door, const char *agent, bool is_own)
{
    pack_rows(map_key(report, "sources"), door->home, RELATION_SOURCE, agent, is_own);
    pack_rows(map_key(report, "sinks"), door->home, RELATION_SINK, agent, is_own);
}
