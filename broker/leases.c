#include "broker/leases.h"

#include <stdio.h>

/* Time for the agents of an earlier broker to find this one. */
#define FIRST_LEASE_US (SECOND_US / 2)
#define UP_FOR_US (3 * RENEWAL_US)
#define NEVER_HEARD INT64_MIN

typedef struct {
    agent_word word;
    char partition[MAX_PARTITION_NAME_BYTES + 1];
    uint64_t epoch;
} report;

typedef struct {
    uint64_t partition_id, epoch;
    int64_t heard_us, span_us;
} stall;

typedef struct {
    char name[MAX_NAME_BYTES + 1];
    int64_t heard_us, up_since_us;
    uint64_t taken;
    VECTOR(report) reports;
    VECTOR(stall) stalls;
    uint64_t rival_disk_id; /* of another that wants the name */
    int64_t rival_since_us;
} holder;

struct leases {
    clock_source *clock;
    int64_t started_us;
    VECTOR(holder) holders;
};

leases *leases_new(clock_source *clock)
{
    leases *self = NEW(leases);
    *self = (leases){.clock = clock, .started_us = clock_steady_us(clock)};
    return self;
}

void leases_destroy(leases **self)
{
    if (!*self)
        return;
    VECTOR_EACH (each, (*self)->holders) {
        VECTOR_FREE(each->reports);
        VECTOR_FREE(each->stalls);
    }
    VECTOR_FREE((*self)->holders);
    free(*self);
    *self = NULL;
}

static holder *find(const leases *self, const char *agent)
{
    VECTOR_EACH (each, self->holders)
        if (strcmp(each->name, agent) == 0)
            return each;
    return NULL;
}

static holder *find_or_add(leases *self, const char *agent)
{
    if (!find(self, agent)) {
        holder added = {.heard_us = NEVER_HEARD};
        snprintf(added.name, sizeof added.name, "%s", agent);
        VECTOR_PUSH(self->holders, added);
    }
    return find(self, agent);
}

bool leases_admit(leases *self, const member *known, const member *applicant, error *err)
{
    if (!known || known->disk_id == applicant->disk_id ||
        leases_find(self, known->name).absent_us >= LEASE_US)
        return true;
    holder *it = find_or_add(self, known->name);
    if (it->rival_disk_id != applicant->disk_id) {
        it->rival_disk_id = applicant->disk_id;
        it->rival_since_us = clock_steady_us(self->clock);
    }
    if (it->heard_us > it->rival_since_us + RENEWAL_US) {
        it->rival_disk_id = 0;
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "agent \"%s\" is running on %s with another data directory; stop it, or "
                         "start this one under a new name",
                         known->name, known->host);
    }
    return error_set(err, SQLSTATE_UNAVAILABLE,
                     "agent \"%s\" had another data directory, whose lease has yet to end",
                     known->name);
}

/* What makes no sense is passed over, as a join that fails would end the agent's lease. */
static void read_reports(holder *it, const msgpack_object *list, agent_word word)
{
    for (uint32_t at = 0; list && list->type == MSGPACK_OBJECT_ARRAY &&
                          at < MIN(list->via.array.size, MAX_PARTITIONS);
         at++) {
        const msgpack_object *name = map_find(&list->via.array.ptr[at], "partition");
        const msgpack_object *epoch = map_find(&list->via.array.ptr[at], "epoch");
        if (!name || name->type != MSGPACK_OBJECT_STR ||
            name->via.str.size > MAX_PARTITION_NAME_BYTES || !epoch ||
            epoch->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            continue;
        report said = {.word = word, .epoch = epoch->via.u64};
        memcpy(said.partition, name->via.str.ptr, name->via.str.size);
        VECTOR_PUSH(it->reports, said);
    }
}

void leases_renew(leases *self, const char *agent, const msgpack_object *join)
{
    if (map_find(join, "cannot_store"))
        return;
    holder *it = find_or_add(self, agent);
    const int64_t now_us = clock_steady_us(self->clock);
    if (!leases_find(self, agent).is_up)
        it->up_since_us = now_us;
    it->heard_us = now_us;
    const msgpack_object *taken = map_find(join, "taken");
    it->taken = taken && taken->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? taken->via.u64 : 0;
    it->reports.count = 0;
    read_reports(it, map_find(join, "orphaned"), WORD_ORPHANED);
    read_reports(it, map_find(join, "failed"), WORD_FAILED);
}

lease leases_find(const leases *self, const char *agent)
{
    const holder *it = find(self, agent);
    const int64_t now_us = clock_steady_us(self->clock);
    if (!it || it->heard_us == NEVER_HEARD)
        return (lease){.has_ended = now_us >= self->started_us + FIRST_LEASE_US,
                       .absent_us = now_us - self->started_us};
    const bool is_up = now_us < it->heard_us + UP_FOR_US;
    return (lease){.is_up = is_up,
                   .is_steady = is_up && now_us >= it->up_since_us + LEASE_US,
                   .has_ended = now_us >= it->heard_us + LEASE_US,
                   .absent_us = now_us - it->heard_us,
                   .taken = it->taken};
}

bool leases_heard(const leases *self, const char *agent, agent_word word,
                  const partition_entry *subject)
{
    const holder *it = find(self, agent);
    if (it)
        VECTOR_EACH (each, it->reports)
            if (each->word == word && each->epoch == subject->epoch &&
                strcmp(each->partition, subject->name) == 0)
                return true;
    return false;
}

static bool has_lapsed(const leases *self, const stall *it)
{
    return clock_steady_us(self->clock) >= it->heard_us + LEASE_US;
}

void leases_note_stall(leases *self, const char *agent, const partition_entry *subject,
                       int64_t span_us)
{
    holder *it = find_or_add(self, agent);
    for (size_t at = it->stalls.count; at-- > 0;)
        if (it->stalls.items[at].partition_id == subject->rejected_id ||
            has_lapsed(self, &it->stalls.items[at]))
            VECTOR_REMOVE(it->stalls, at);
    VECTOR_PUSH(it->stalls, (stall){subject->rejected_id, subject->epoch,
                                    clock_steady_us(self->clock), span_us});
}

int64_t leases_stalled_us(const leases *self, const char *agent, const partition_entry *subject)
{
    const holder *it = find(self, agent);
    if (it)
        VECTOR_EACH (each, it->stalls)
            if (each->partition_id == subject->rejected_id && each->epoch == subject->epoch &&
                !has_lapsed(self, each))
                return each->span_us;
    return 0;
}
