#include "agent/runtime/feed.h"

#include "agent/runtime/reads.h"
#include "agent/runtime/shard_feeds.h"
#include "agent/runtime/table_scan.h"
#include "base/sharding.h"

typedef enum { LOCAL_BEGIN, LOCAL_SNAPSHOT, LOCAL_SNAPSHOT_END, LOCAL_LOG } local_phase;

struct feed {
    partition *home;
    const peers *cluster;
    relation *source;
    bool finite;

    shard_feeds *shards;

    subscriber *remote;
    endpoints owner;
    uint64_t catalog_version;
    bool has_first; /* feed_settle() has taken a delivery that feed_next() has yet to give */
    bool is_settled;
    delivery first;
    error first_error;

    local_phase phase;
    const event_wish *wish; /* or NULL */
    table_scan *snapshot;
    topic_position position;
    uint64_t end_seq;
    int64_t watermark_us; /* as delivered */
    bool has_delivered;
    buffer head; /* the frame at the start, and later the last one with no events */
};

static bool start_local(feed *self, topic_start start, error *err)
{
    const topic *source = partition_topic(self->home, self->source->id);
    read_start found;
    if (!read_locate(self->home, source, start, &found, err))
        return false;
    /* A gap is left for the first read to find again, and to report. */
    self->position.epoch = source->head.epoch;
    self->position.seq = start.kind == FROM_POSITION ? start.position.seq : found.position.seq;
    self->end_seq = source->head.seq;
    self->watermark_us = WATERMARK_NONE;
    self->phase = start.kind == FROM_SNAPSHOT ? LOCAL_BEGIN : LOCAL_LOG;
    if (start.kind == FROM_SNAPSHOT)
        self->snapshot = table_scan_new(source);
    read_head(self->home, source, &self->head);
    self->is_settled = true;
    return true;
}

static bool start_remote(feed *self, topic_start start, error *err)
{
    if (!peers_locate(self->cluster, self->source->partition, &self->owner, err))
        return false;
    const subscriber_options options = {.topic_id = self->source->id,
                                        .owner_name = self->source->partition,
                                        .topic_name = self->source->name,
                                        .own_name = self->home->name,
                                        .owner = self->owner,
                                        .start = start,
                                        .finite = self->finite,
                                        .is_agents = true,
                                        .is_table = self->source->kind == RELATION_CTABLE};
    self->remote = subscriber_new(peers_platform(self->cluster), &options, err);
    return self->remote != NULL;
}

static bool start_shards(feed *self, topic_start start, error *err)
{
    self->shards =
        shard_feeds_new(self->home, self->cluster, self->source, start, self->finite, err);
    return self->shards != NULL;
}

typedef bool starter(feed *self, topic_start start, error *err);

static feed *open_feed(partition *home, const peers *cluster, const relation *source,
                       starter *begin, topic_start start, bool finite, error *err)
{
    feed *self = NEW(feed);
    self->home = home;
    self->cluster = cluster;
    self->source = relation_retain(source);
    self->finite = finite;
    self->catalog_version = home->catalog->version;
    if (!begin(self, start, err))
        feed_destroy(&self);
    return self;
}

feed *feed_new(partition *home, const peers *cluster, const relation *source, topic_start start,
               bool finite, error *err)
{
    starter *begin = relation_is_sharded(source)    ? start_shards
                     : partition_owns(home, source) ? start_local
                                                    : start_remote;
    return open_feed(home, cluster, source, begin, start, finite, err);
}

feed *feed_new_remote(partition *home, const peers *cluster, const relation *source,
                      topic_start start, bool finite, error *err)
{
    return open_feed(home, cluster, source, start_remote, start, finite, err);
}

void feed_destroy(feed **self)
{
    feed *it = *self;
    if (!it)
        return;
    if (it->shards)
        shard_feeds_destroy(&it->shards);
    if (it->remote)
        subscriber_destroy(&it->remote);
    table_scan_destroy(&it->snapshot);
    buffer_free(&it->head);
    relation_release(&it->source);
    free(it);
    *self = NULL;
}

static delivery deliver_frame(delivery_kind kind, slice bytes, error *err)
{
    delivery result = {.kind = kind, .bytes = bytes};
    if (!frame_open(bytes, &result.frame, err))
        result.kind = DELIVERY_FAILED;
    return result;
}

/* At the end of what there is to read. The watermark may have moved without any events. */
static delivery next_at_end(feed *self, const topic *source, error *err)
{
    if (self->finite && self->has_delivered)
        return (delivery){.kind = DELIVERY_END};
    if (self->has_delivered && self->watermark_us >= source->watermark_us)
        return (delivery){.kind = DELIVERY_NONE};
    if (!self->finite) {
        self->head.size = 0;
        read_head(self->home, source, &self->head);
    }
    return deliver_frame(DELIVERY_BATCH, buffer_slice(&self->head), err);
}

static delivery next_from_log(feed *self, error *err)
{
    const topic *source = partition_topic(self->home, self->source->id);
    if (!source) {
        error_fill(err, SQLSTATE_NO_RELATION, "%s was dropped", self->source->name);
        return (delivery){.kind = DELIVERY_FAILED};
    }
    if (self->wish && self->position.seq >= source->first_seq)
        self->position.seq = event_index_skip(source->events, self->wish, self->position.seq);
    if (self->position.seq >= (self->finite ? self->end_seq : source->head.seq))
        return next_at_end(self, source, err);

    read_start found;
    log_record record;
    const topic_start start = {.kind = FROM_POSITION, .position = self->position};
    if (!read_locate(self->home, source, start, &found, err))
        return (delivery){.kind = DELIVERY_FAILED};
    if (found.has_gap) {
        *err = found.gap;
        self->position = found.position;
        return (delivery){.kind = DELIVERY_GAP, .missed = found.missed_events};
    }
    if (!read_batch(self->home, source, self->position.seq, &record, err))
        return (delivery){.kind = DELIVERY_FAILED};
    self->position.seq = record.seq + record.events;
    return deliver_frame(DELIVERY_BATCH, record.payload, err);
}

static delivery next_local(feed *self, error *err)
{
    switch (self->phase) {
    case LOCAL_BEGIN:
        self->phase = LOCAL_SNAPSHOT;
        return (delivery){.kind = DELIVERY_SNAPSHOT_BEGIN};
    case LOCAL_SNAPSHOT:
        return (delivery){.kind = DELIVERY_SNAPSHOT_ROWS};
    case LOCAL_SNAPSHOT_END:
        self->phase = LOCAL_LOG;
        self->has_delivered = true;
        return deliver_frame(DELIVERY_SNAPSHOT_END, buffer_slice(&self->head), err);
    case LOCAL_LOG:
        break;
    }
    if (self->finite && self->source->kind == RELATION_CTABLE)
        return (delivery){.kind = DELIVERY_END};
    const delivery next = next_from_log(self, err);
    if (next.kind == DELIVERY_BATCH) {
        self->has_delivered = true;
        self->watermark_us = next.frame.header.watermark_us;
    }
    return next;
}

static delivery next_remote(feed *self, error *err)
{
    if (self->catalog_version != self->home->catalog->version) {
        endpoints owner;
        if (!peers_locate(self->cluster, self->source->partition, &owner, err))
            return (delivery){.kind = DELIVERY_FAILED};
        self->catalog_version = self->home->catalog->version;
        if (strcmp(owner.requests, self->owner.requests) != 0) {
            self->owner = owner;
            if (!subscriber_redirect(self->remote, &owner, err))
                return (delivery){.kind = DELIVERY_FAILED};
        }
    }
    return subscriber_next(self->remote, err);
}

void feed_wish(feed *self, const event_wish *wish)
{
    self->wish = wish;
}

bool feed_bound(feed *self, version_bounds bounds, error *err)
{
    return table_scan_bound(self->snapshot, bounds, err);
}

bool feed_settle(feed *self)
{
    if (self->shards)
        return shard_feeds_settle(self->shards);
    if (!self->is_settled) {
        self->first = next_remote(self, &self->first_error);
        self->is_settled = self->has_first = self->first.kind != DELIVERY_NONE;
    }
    return self->is_settled;
}

delivery feed_next(feed *self, error *err)
{
    if (self->shards)
        return shard_feeds_next(self->shards, err);
    if (self->has_first) {
        self->has_first = false;
        *err = self->first_error;
        return self->first;
    }
    return self->remote ? next_remote(self, err) : next_local(self, err);
}

batch *feed_rows(feed *self, const delivery *last, const schema *fields, arena *memory, error *err)
{
    if (self->shards)
        return shard_feeds_rows(self->shards, last, fields, memory, err);
    if (!self->remote && last->kind == DELIVERY_SNAPSHOT_ROWS) {
        batch *rows;
        if (!table_scan_next(self->snapshot, fields, memory, &rows, err))
            return NULL;
        if (rows)
            return rows;
        table_scan_destroy(&self->snapshot);
        self->phase = LOCAL_SNAPSHOT_END;
        return batch_new(fields, 0, memory);
    }
    frame kept = last->frame;
    const slice producer = kept.header.producer;
    kept.header.producer.data = arena_strndup(memory, producer.data, producer.size);
    if (!kept.compressed && kept.body.size > 0)
        kept.body.data = arena_copy(memory, kept.body.data, kept.body.size);
    batch *rows = frame_decode(&kept, fields, FRAME_TRUSTED, FRAME_NO_LIMIT, memory, err);
    return rows && last->skip > 0 ? batch_skip_events(rows, last->skip, memory) : rows;
}

int64_t feed_deadline(const feed *self)
{
    if (self->shards)
        return shard_feeds_deadline(self->shards);
    return self->remote ? subscriber_deadline(self->remote) : DEADLINE_NEVER;
}

topic_position feed_position(const feed *self)
{
    return self->remote ? subscriber_position(self->remote) : self->position;
}

uint64_t feed_head(const feed *self)
{
    if (self->remote)
        return subscriber_head(self->remote);
    const topic *source = partition_topic(self->home, self->source->id);
    return source ? source->head.seq : 0;
}

int64_t feed_silence_us(const feed *self)
{
    if (self->shards)
        return feed_silence_us(shard_feeds_quietest(self->shards));
    return self->remote ? subscriber_silence_us(self->remote) : 0;
}

const char *feed_partition(const feed *self)
{
    return (self->shards ? shard_feeds_quietest(self->shards) : self)->source->partition;
}

int64_t feed_complete_until(const feed *self, int64_t now_us)
{
    if (self->shards)
        return shard_feeds_complete_until(self->shards, now_us);
    if (self->remote)
        return self->has_first ? 0 : MIN(now_us, subscriber_complete_until(self->remote));
    return self->phase == LOCAL_LOG && self->position.seq >= feed_head(self) ? now_us : 0;
}
