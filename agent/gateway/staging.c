#include "agent/gateway/staging.h"

#include <inttypes.h>

struct staging {
    gateway *door;
    VECTOR(staged_transaction *) open;
};

staging *staging_new(gateway *door)
{
    staging *self = NEW(staging);
    self->door = door;
    return self;
}

void staging_destroy(staging **self)
{
    while ((*self)->open.count > 0)
        staging_end(*self, (*self)->open.items[0]);
    VECTOR_FREE((*self)->open);
    free(*self);
    *self = NULL;
}

/* The transaction that this producer has open on the topic, over this connection: what still comes
 * from one that it has lost must not mix with what it sends again. */
static staged_transaction *find(const staging *self, const request *asked, uint64_t topic_id,
                                const char *producer)
{
    VECTOR_EACH (each, self->open) {
        staged_transaction *it = *each;
        if (it->topic_id == topic_id && strcmp(it->producer, producer) == 0 &&
            slice_equal(it->peer, asked->peer)) {
            it->used_at_us = clock_steady_us(self->door->host->clock);
            return it;
        }
    }
    return NULL;
}

/* What a producer left on a lost connection would otherwise take the room of its next attempt. */
static void end_earlier_attempts(staging *self, uint64_t topic_id, const char *producer,
                                 uint64_t first_seq)
{
    for (size_t at = self->open.count; at-- > 0;) {
        staged_transaction *each = self->open.items[at];
        if (each->topic_id == topic_id && each->first_seq == first_seq &&
            strcmp(each->producer, producer) == 0)
            staging_end(self, each);
    }
}

static staged_transaction *begin(staging *self, const request *asked, const relation *target,
                                 const char *producer, uint64_t first_seq)
{
    end_earlier_attempts(self, target->id, producer, first_seq);
    arena *memory = arena_new();
    staged_transaction *begun = ARENA_NEW(memory, staged_transaction);
    *begun = (staged_transaction){
        .peer = {arena_copy(memory, asked->peer.data, asked->peer.size), asked->peer.size},
        .topic_id = target->id,
        .producer = arena_strdup(memory, producer),
        .first_seq = first_seq,
        .schema_version = target->schema_version,
        .memory = memory,
        .used_at_us = clock_steady_us(self->door->host->clock)};
    VECTOR_PUSH(self->open, begun);
    return begun;
}

static bool has_room(const staging *self, error *err)
{
    const int64_t max_bytes = self->door->limits->max_transaction_bytes;
    int64_t bytes = 0;
    VECTOR_EACH (each, self->open)
        bytes += (int64_t)arena_bytes((*each)->memory);
    if (bytes > max_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "nothing was written, as open transactions are over "
                         "max_transaction_bytes (%" PRId64 ")",
                         max_bytes);
    return true;
}

static bool stage(request *asked, staged_transaction *open, const relation *target,
                  const publication *part)
{
    const event_group *group = part->groups;
    if (open->schema_version != target->schema_version)
        return error_set(&asked->err, SQLSTATE_WRONG_STATE,
                         "nothing was written, as %s was altered during the transaction",
                         target->name);
    if (part->seq != open->first_seq + open->numbers)
        return error_set(&asked->err, SQLSTATE_SEQUENCE,
                         "the transaction's next event is %" PRIu64 ", not %" PRIu64,
                         open->first_seq + open->numbers, part->seq);
    event_group kept = {.rows = batch_copy(group->rows, open->memory), .span = group->span};
    if (group->own)
        kept.own = arena_copy(open->memory, group->own, ((size_t)group->span + 7) / 8);
    VECTOR_EACH (bad, group->unreadable)
        ARENA_PUSH(open->memory, kept.unreadable,
                   (rejection){bad->index, arena_strdup(open->memory, bad->reason), ""});
    ARENA_PUSH(open->memory, open->groups, kept);
    open->numbers += event_group_span(group);
    return has_room(asked->door->staging, &asked->err);
}

/* After any trouble a sender starts again from the first event that is not acknowledged. */
static staged_transaction *find_continued(const request *asked, const relation *target,
                                          const publication *part)
{
    staging *self = asked->door->staging;
    staged_transaction *open =
        part->producer ? find(self, asked, target->id, part->producer) : NULL;
    if (!open || part->seq >= open->first_seq + open->numbers)
        return open;
    staging_end(self, open);
    return NULL;
}

bool staging_takes(request *asked, const relation *target, const publication *part)
{
    return map_flag(&asked->fields, "more") || map_flag(&asked->fields, "atomic") ||
           find_continued(asked, target, part);
}

staged_transaction *staging_add(request *asked, const relation *target, const publication *part)
{
    staging *self = asked->door->staging;
    if (part->seq == 0) {
        error_fill(&asked->err, SQLSTATE_BAD_PARAMETER,
                   "a transaction needs a \"producer\" and a \"seq\"");
        return NULL;
    }
    staged_transaction *open = find_continued(asked, target, part);
    if (!open)
        open = begin(self, asked, target, part->producer, part->seq);
    if (!stage(asked, open, target, part)) {
        staging_end(self, open);
        return NULL;
    }
    if (map_flag(&asked->fields, "more")) {
        map_writer answer = request_reply(asked);
        pack_bool(map_key(&answer, "staged"), true);
    }
    return open;
}

void staging_end(staging *self, staged_transaction *ended)
{
    arena *memory = ended->memory;
    for (size_t at = self->open.count; at-- > 0;)
        if (self->open.items[at] == ended)
            VECTOR_REMOVE(self->open, at);
    arena_destroy(&memory);
}

void staging_expire(staging *self)
{
    const int64_t now_us = clock_steady_us(self->door->host->clock);
    for (size_t at = self->open.count; at-- > 0;) {
        staged_transaction *each = self->open.items[at];
        if ((now_us - each->used_at_us) / SECOND_US >= self->door->limits->cursor_idle_seconds)
            staging_end(self, each);
    }
}
