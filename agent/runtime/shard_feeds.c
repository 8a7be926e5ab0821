#include "agent/runtime/shard_feeds.h"

#include "base/sharding.h"

typedef struct {
    feed *source;
    int64_t watermark_us;
    int64_t commit_time_us; /* of its last delivery */
    int64_t heard_at_us;    /* when it last gave rows, or was opened */
    bool has_begun;         /* its snapshot */
    bool is_awaited;        /* it had nothing when it was last asked */
} shard_feed;

typedef enum {
    PHASE_OPENING,   /* a snapshot's begin has yet to be given */
    PHASE_IN_ORDER,  /* one shard after another: a snapshot, or all of a finite feed */
    PHASE_FOLLOWING, /* whichever has something */
} feed_phase;

struct shard_feeds {
    partition *home;
    const peers *cluster;
    relation *whole;
    topic_start start;
    bool finite;
    feed_phase phase;
    uint32_t count, current;
    bool is_within_commit; /* of the current shard */
    int64_t watermark_us;
    shard_feed shards[];
};

static int64_t steady_us(const shard_feeds *self)
{
    return clock_steady_us(self->home->host->clock);
}

static bool open_all(shard_feeds *self, error *err)
{
    self->phase = self->start.kind == FROM_SNAPSHOT ? PHASE_OPENING
                  : self->finite                    ? PHASE_IN_ORDER
                                                    : PHASE_FOLLOWING;
    self->current = 0;
    self->is_within_commit = false;
    for (uint32_t at = 0; at < self->count; at++) {
        const relation *shard = catalog_shard(self->home->catalog, self->whole, at);
        if (!shard)
            return error_set(err, SQLSTATE_NO_RELATION, "%s was dropped", self->whole->name);
        feed *source =
            feed_new_remote(self->home, self->cluster, shard, self->start, self->finite, err);
        if (!source)
            return false;
        feed_destroy(&self->shards[at].source);
        self->shards[at] = (shard_feed){
            .source = source, .watermark_us = WATERMARK_NONE, .heard_at_us = steady_us(self)};
    }
    return true;
}

shard_feeds *shard_feeds_new(partition *home, const peers *cluster, const relation *whole,
                             topic_start start, bool finite, error *err)
{
    shard_feeds *self = memory_zeroed(sizeof *self + whole->sharding.count * sizeof(shard_feed));
    *self = (shard_feeds){.home = home,
                          .cluster = cluster,
                          .whole = relation_retain(whole),
                          .start = start,
                          .finite = finite,
                          .count = whole->sharding.count,
                          .watermark_us = WATERMARK_NONE};
    if (!open_all(self, err))
        shard_feeds_destroy(&self);
    return self;
}

void shard_feeds_destroy(shard_feeds **self)
{
    shard_feeds *it = *self;
    for (uint32_t at = 0; at < it->count; at++)
        feed_destroy(&it->shards[at].source);
    relation_release(&it->whole);
    free(it);
    *self = NULL;
}

bool shard_feeds_settle(shard_feeds *self)
{
    bool is_settled = true;
    for (shard_feed *each = self->shards; each < self->shards + self->count; each++) {
        each->is_awaited = !feed_settle(each->source);
        is_settled &= !each->is_awaited;
    }
    return is_settled;
}

/* After idle_timeout a quiet shard follows the others, and if all are quiet the furthest leads. */
static int64_t merged_watermark(const shard_feeds *self)
{
    const int64_t timeout_us =
        self->finite ? 0 : catalog_idle_timeout(self->home->catalog, self->whole);
    int64_t least_us = TIME_MAX, most_us = WATERMARK_NONE;
    for (const shard_feed *each = self->shards; each < self->shards + self->count; each++) {
        if (!timeout_us || !each->is_awaited || steady_us(self) - each->heard_at_us < timeout_us)
            least_us = MIN(least_us, each->watermark_us);
        most_us = MAX(most_us, each->watermark_us);
    }
    return MAX(self->watermark_us, MIN(least_us, most_us));
}

static delivery restart(shard_feeds *self, error *err)
{
    return open_all(self, err) ? shard_feeds_next(self, err) : (delivery){.kind = DELIVERY_FAILED};
}

static delivery next_of(shard_feeds *self, shard_feed *shard, error *err)
{
    delivery next = feed_next(shard->source, err);
    batch_header *header = &next.frame.header;
    if (next.kind == DELIVERY_BATCH && header->events > 0) {
        shard->heard_at_us = steady_us(self);
        self->is_within_commit = !header->end_of_commit;
    }
    if (next.kind == DELIVERY_GAP)
        self->is_within_commit = false;
    shard->is_awaited = next.kind == DELIVERY_NONE ||
                        (next.kind == DELIVERY_BATCH && header->events == 0 && shard->is_awaited);
    if (next.kind == DELIVERY_BATCH) {
        shard->watermark_us = MAX(shard->watermark_us, header->watermark_us);
        shard->commit_time_us = header->events ? header->commit_time_us : shard->commit_time_us;
        header->watermark_us = self->watermark_us = merged_watermark(self);
    }
    return next;
}

static delivery next_in_order(shard_feeds *self, error *err)
{
    while (self->current < self->count) {
        shard_feed *shard = &self->shards[self->current];
        const delivery next = next_of(self, shard, err);
        if (next.kind == DELIVERY_SNAPSHOT_BEGIN && shard->has_begun)
            return restart(self, err);
        shard->has_begun |= next.kind == DELIVERY_SNAPSHOT_BEGIN;
        if (next.kind == DELIVERY_SNAPSHOT_BEGIN)
            continue;
        if (next.kind != DELIVERY_SNAPSHOT_END && next.kind != DELIVERY_END)
            return next;
        if (++self->current < self->count)
            continue;
        if (!self->finite) {
            self->phase = PHASE_FOLLOWING;
            self->current = 0;
        }
        return next;
    }
    return (delivery){.kind = DELIVERY_END};
}

static delivery next_of_any(shard_feeds *self, error *err)
{
    for (uint32_t tried = 0; tried < self->count; tried++) {
        if (!self->is_within_commit)
            self->current = (self->current + 1) % self->count;
        const delivery next = next_of(self, &self->shards[self->current], err);
        if (next.kind == DELIVERY_SNAPSHOT_BEGIN)
            return restart(self, err);
        if (next.kind != DELIVERY_NONE || self->is_within_commit)
            return next;
    }
    return (delivery){.kind = DELIVERY_NONE};
}

delivery shard_feeds_next(shard_feeds *self, error *err)
{
    if (self->phase == PHASE_FOLLOWING)
        return next_of_any(self, err);
    /* All snapshots are taken first, so that they are as near in time as can be. */
    if (!shard_feeds_settle(self))
        return (delivery){.kind = DELIVERY_NONE};
    if (self->phase == PHASE_IN_ORDER)
        return next_in_order(self, err);
    self->phase = PHASE_IN_ORDER;
    return (delivery){.kind = DELIVERY_SNAPSHOT_BEGIN};
}

batch *shard_feeds_rows(shard_feeds *self, const delivery *last, const schema *fields,
                        arena *memory, error *err)
{
    batch *rows = feed_rows(self->shards[0].source, last, fields, memory, err);
    /* Operators take a batch's time to say that all which arrived before it has come. */
    for (uint32_t at = 0; rows && self->phase == PHASE_FOLLOWING && at < self->count; at++) {
        const shard_feed *each = &self->shards[at];
        int64_t *time_us = &rows->header.commit_time_us;
        *time_us =
            MIN(*time_us, MAX(each->commit_time_us, feed_complete_until(each->source, *time_us)));
    }
    return rows;
}

int64_t shard_feeds_deadline(const shard_feeds *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    for (uint32_t at = 0; at < self->count; at++)
        if (self->shards[at].is_awaited && (!self->is_within_commit || at == self->current))
            deadline_us = MIN(deadline_us, feed_deadline(self->shards[at].source));
    return deadline_us;
}

const feed *shard_feeds_quietest(const shard_feeds *self)
{
    const feed *quietest = NULL;
    for (const shard_feed *each = self->shards; each < self->shards + self->count; each++)
        if (each->is_awaited &&
            (!quietest || feed_silence_us(each->source) > feed_silence_us(quietest)))
            quietest = each->source;
    return quietest ? quietest : self->shards[0].source;
}

int64_t shard_feeds_complete_until(const shard_feeds *self, int64_t now_us)
{
    for (uint32_t at = 0; at < self->count; at++)
        now_us = feed_complete_until(self->shards[at].source, now_us);
    return now_us;
}
