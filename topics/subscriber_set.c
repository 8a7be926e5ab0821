#include "topics/subscriber_set.h"

#include <errno.h>
#include <inttypes.h>

typedef struct {
    subscriber *source;
    int64_t silence_us;
    bool is_settled;
    delivery early; /* a gap or a snapshot's beginning, which came while the start was settled */
    error gap;
    bool has_rows, has_ended; /* in the snapshot */
} follower;

struct subscriber_set {
    follower *members;
    position_set reached;
    bool keeps_commits;
    uint32_t current; /* gave the last delivery */
    bool is_in_commit;
    bool is_in_snapshot, is_snapshot_announced;
    int64_t deadline_us;
};

static const delivery nothing = {.kind = DELIVERY_NONE};

void position_set_format(const position_set *self, buffer *out)
{
    for (uint32_t shard = 0; shard < self->count; shard++)
        buffer_printf(out, "%s%" PRIu32 "-%" PRIu64, shard > 0 ? "-" : "",
                      self->shards[shard].epoch, self->shards[shard].seq);
}

static bool parse_number(const char **text, uint64_t *out)
{
    const char *start = *text;
    errno = 0;
    *out = strtoull(start, (char **)text, 10);
    return *start >= '0' && *start <= '9' && errno == 0;
}

bool position_set_parse(const char *text, position_set *out)
{
    out->count = 0;
    do {
        uint64_t epoch, seq;
        if (out->count == MAX_SHARDS || !parse_number(&text, &epoch) || epoch > UINT32_MAX ||
            *text++ != '-' || !parse_number(&text, &seq))
            return false;
        out->shards[out->count++] = (topic_position){(uint32_t)epoch, seq};
    } while (*text++ == '-');
    return text[-1] == '\0';
}

bool position_set_is_known(const position_set *self)
{
    for (uint32_t shard = 0; shard < self->count; shard++)
        if (self->shards[shard].seq > 0)
            return true;
    return false;
}

subscriber_set *subscriber_set_new(const platform *host, const subscriber_options *options,
                                   uint32_t count, bool keeps_commits, error *err)
{
    subscriber_set *self = NEW(subscriber_set);
    self->members = memory_zeroed(count * sizeof(follower));
    self->reached.count = count;
    self->keeps_commits = keeps_commits;
    self->current = count - 1;
    for (uint32_t shard = 0; shard < count; shard++)
        self->is_in_snapshot |= options[shard].start.kind == FROM_SNAPSHOT;
    for (uint32_t shard = 0; self && shard < count; shard++) {
        subscriber_options each = options[shard];
        if (self->is_in_snapshot)
            each.start.kind = FROM_SNAPSHOT;
        if (each.start.kind == FROM_POSITION)
            self->reached.shards[shard] = each.start.position;
        if (!(self->members[shard].source = subscriber_new(host, &each, err)))
            subscriber_set_destroy(&self);
    }
    return self;
}

void subscriber_set_destroy(subscriber_set **self_pointer)
{
    subscriber_set *self = *self_pointer;
    if (!self)
        return;
    for (uint32_t shard = 0; shard < self->reached.count; shard++)
        subscriber_destroy(&self->members[shard].source);
    free(self->members);
    free(self);
    *self_pointer = NULL;
}

subscriber *subscriber_set_member(const subscriber_set *self, uint32_t shard)
{
    return self->members[shard].source;
}

static delivery ask(subscriber_set *self, follower *member, error *err)
{
    const delivery next = subscriber_next(member->source, err);
    member->silence_us = next.kind == DELIVERY_NONE ? subscriber_silence_us(member->source) : 0;
    if (next.kind == DELIVERY_NONE)
        self->deadline_us = MIN(self->deadline_us, subscriber_deadline(member->source));
    return next;
}

settlement subscriber_set_settle(subscriber_set *self, error *err)
{
    settlement outcome = SETTLED;
    self->deadline_us = DEADLINE_NEVER;
    for (uint32_t shard = 0; shard < self->reached.count; shard++) {
        follower *member = &self->members[shard];
        if (member->is_settled) {
            subscriber_pause(member->source);
            continue;
        }
        const delivery first = ask(self, member, &member->gap);
        member->is_settled = first.kind != DELIVERY_NONE;
        if (first.kind == DELIVERY_FAILED) {
            *err = member->gap;
            return SETTLING_FAILED;
        }
        if (first.kind == DELIVERY_NONE)
            outcome = SETTLING;
        else if (first.kind == DELIVERY_BATCH)
            self->reached.shards[shard] = subscriber_position(member->source);
        else
            member->early = first;
    }
    return outcome;
}

/* Nothing needs to be taken back from a shard that has given no rows. */
static bool begin_snapshot(subscriber_set *self, follower *first)
{
    if (self->is_in_snapshot && self->is_snapshot_announced && !first->has_rows)
        return false;
    for (uint32_t shard = 0; shard < self->reached.count; shard++) {
        follower *each = &self->members[shard];
        if (each != first && (!self->is_in_snapshot || each->has_rows || each->has_ended)) {
            each->early = nothing;
            subscriber_take_snapshot(each->source);
        }
        each->has_rows = each->has_ended = false;
        self->reached.shards[shard] = (topic_position){0};
    }
    self->is_in_snapshot = self->is_snapshot_announced = true;
    self->is_in_commit = false;
    return true;
}

static bool end_snapshot(subscriber_set *self, follower *ended)
{
    ended->has_ended = true;
    for (uint32_t shard = 0; shard < self->reached.count; shard++)
        if (!self->members[shard].has_ended)
            return false;
    for (uint32_t shard = 0; shard < self->reached.count; shard++) {
        self->members[shard].has_ended = false;
        self->reached.shards[shard] = subscriber_position(self->members[shard].source);
    }
    self->is_in_snapshot = false;
    return true;
}

/* False if the caller need not hear of it. */
static bool take(subscriber_set *self, uint32_t shard, const delivery *next)
{
    follower *member = &self->members[shard];
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN)
        return begin_snapshot(self, member);
    if (next->kind == DELIVERY_SNAPSHOT_END)
        return end_snapshot(self, member);
    if (next->kind == DELIVERY_SNAPSHOT_ROWS)
        member->has_rows = true;
    else if (next->kind != DELIVERY_FAILED)
        self->reached.shards[shard] = subscriber_position(member->source);
    if (next->kind == DELIVERY_BATCH && next->frame.header.events > 0)
        self->is_in_commit = self->keeps_commits && !next->frame.header.end_of_commit;
    return true;
}

static delivery next_of(subscriber_set *self, uint32_t shard, error *err)
{
    follower *member = &self->members[shard];
    while (!member->has_ended && (!self->is_in_commit || shard == self->current)) {
        delivery next = member->early;
        member->early.kind = DELIVERY_NONE;
        if (next.kind == DELIVERY_GAP)
            *err = member->gap;
        else if (next.kind == DELIVERY_NONE)
            next = ask(self, member, err);
        if (next.kind == DELIVERY_NONE || take(self, shard, &next))
            return next;
    }
    subscriber_pause(member->source);
    return nothing;
}

delivery subscriber_set_next(subscriber_set *self, error *err)
{
    const uint32_t count = self->reached.count;
    self->deadline_us = DEADLINE_NEVER;
    for (uint32_t turn = 1; turn <= count; turn++) {
        const uint32_t shard = (self->current + turn) % count;
        const delivery next = next_of(self, shard, err);
        if (next.kind == DELIVERY_NONE)
            continue;
        if (next.kind == DELIVERY_GAP && count > 1)
            error_prepend(err, "shard %" PRIu32, shard);
        self->current = shard;
        return next;
    }
    return nothing;
}

int64_t subscriber_set_deadline(const subscriber_set *self)
{
    return self->deadline_us;
}

uint32_t subscriber_set_shard(const subscriber_set *self)
{
    return self->current;
}

const position_set *subscriber_set_positions(const subscriber_set *self)
{
    return &self->reached;
}

int64_t subscriber_set_silence_us(const subscriber_set *self, uint32_t shard)
{
    return self->members[shard].silence_us;
}

uint32_t subscriber_set_quietest(const subscriber_set *self)
{
    uint32_t quietest = 0;
    for (uint32_t shard = 1; shard < self->reached.count; shard++)
        if (self->members[shard].silence_us > self->members[quietest].silence_us)
            quietest = shard;
    return quietest;
}
