#include "replication/sink_shards.h"

/* An agent that restarts has forgotten the last hold. */
#define HOLD_EVERY_US SECOND_US
#define ASK_AGAIN_US (50 * MILLISECOND_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 30 * SECOND_US})

typedef struct {
    clock_source *clock;
    uint64_t topic_id;
    channel *link;

    bool is_hold_out;
    uint64_t held_seq;
    int64_t hold_due_us;

    topic_position head; /* `seq` is 0 until the agent has said */
    bool is_head_asked;
    int64_t ask_head_at_us;
} shard_link;

struct sink_shards {
    connector *owner;
    shard_link *shards;
    uint32_t count;
    bool wants_heads;
    buffer request;
};

sink_shards *sink_shards_new(connector *owner, uint64_t input_id, error *err)
{
    const catalog *known = connector_catalog(owner);
    const relation *input = catalog_find_id(known, input_id);
    sink_shards *self = NEW(sink_shards);
    self->owner = owner;
    self->count = MAX(input->sharding.count, 1);
    self->shards = memory_zeroed(self->count * sizeof(shard_link));
    for (uint32_t at = 0; self && at < self->count; at++) {
        const relation *shard =
            relation_is_sharded(input) ? catalog_shard(known, input, at) : input;
        channel *link =
            channel_new(connector_host(owner), connector_endpoints(owner, shard)->requests,
                        "the input's agent", err);
        self->shards[at] = (shard_link){
            .clock = connector_host(owner)->clock, .topic_id = shard->id, .link = link};
        if (!link)
            sink_shards_destroy(&self);
    }
    return self;
}

void sink_shards_destroy(sink_shards **self_pointer)
{
    sink_shards *self = *self_pointer;
    if (!self)
        return;
    for (uint32_t at = 0; at < self->count; at++)
        channel_destroy(&self->shards[at].link);
    free(self->shards);
    buffer_free(&self->request);
    free(self);
    *self_pointer = NULL;
}

uint32_t sink_shards_count(const sink_shards *self)
{
    return self->count;
}

const relation *sink_shards_relation(const sink_shards *self, uint32_t shard)
{
    return catalog_find_id(connector_catalog(self->owner), self->shards[shard].topic_id);
}

bool sink_shards_follow_moves(sink_shards *self, error *err)
{
    for (uint32_t at = 0; at < self->count; at++) {
        channel *link = self->shards[at].link;
        const char *now =
            connector_endpoints(self->owner, sink_shards_relation(self, at))->requests;
        if (strcmp(now, channel_endpoint(link)) != 0 && !channel_redirect(link, now, err))
            return false;
    }
    return true;
}

void sink_shards_want_heads(sink_shards *self, bool is_wanted)
{
    self->wants_heads = is_wanted;
    for (uint32_t at = 0; at < self->count; at++)
        self->shards[at].head.seq = 0;
}

bool sink_shards_are_reached(const sink_shards *self, const position_set *reached)
{
    for (uint32_t at = 0; at < self->count; at++) {
        const topic_position goal = self->shards[at].head, is = reached->shards[at];
        if (goal.seq == 0 || (is.epoch == goal.epoch ? is.seq < goal.seq : is.epoch < goal.epoch))
            return false;
    }
    return true;
}

bool sink_shards_lag(const sink_shards *self, const position_set *committed)
{
    for (uint32_t at = 0; at < self->count; at++)
        if (!self->shards[at].is_hold_out && self->shards[at].held_seq != committed->shards[at].seq)
            return true;
    return false;
}

static void on_held(void *context, const reply *answer)
{
    (void)answer; /* holds are sent again and again */
    ((shard_link *)context)->is_hold_out = false;
}

static void send_hold(sink_shards *self, shard_link *shard, uint64_t seq, int64_t now_us)
{
    if (shard->is_hold_out || (seq == shard->held_seq && now_us < shard->hold_due_us))
        return;
    shard->is_hold_out = true;
    shard->held_seq = seq;
    shard->hold_due_us = now_us + HOLD_EVERY_US;
    self->request.size = 0;
    map_writer request = request_begin(&self->request, "hold");
    pack_array(map_key(&request, "holds"), 1);
    map_writer hold = map_begin(&self->request);
    pack_uint(map_key(&hold, "topic_id"), shard->topic_id);
    pack_uint(map_key(&hold, "view"), connector_definition(self->owner)->id);
    pack_uint(map_key(&hold, "seq"), seq);
    channel_call(shard->link, buffer_slice(&self->request), TIMEOUTS, on_held, shard);
}

static void on_head(void *context, const reply *answer)
{
    shard_link *shard = context;
    shard->is_head_asked = false;
    shard->ask_head_at_us =
        answer->failure ? clock_steady_us(shard->clock) + ASK_AGAIN_US : DEADLINE_NOW;
    if (answer->failure)
        return;
    error ignored; /* the head then stays unknown, and is asked for again */
    map_reader fields = map_read(answer->map, NULL, &ignored);
    shard->head.epoch = (uint32_t)map_uint(&fields, "epoch");
    shard->head.seq = map_uint(&fields, "seq");
}

static bool lacks_head(const sink_shards *self, const shard_link *shard)
{
    return self->wants_heads && shard->head.seq == 0 && !shard->is_head_asked;
}

static void ask_head(sink_shards *self, shard_link *shard, int64_t now_us)
{
    if (!lacks_head(self, shard) || now_us < shard->ask_head_at_us)
        return;
    shard->is_head_asked = true;
    self->request.size = 0;
    map_writer request = request_begin(&self->request, "read");
    pack_uint(map_key(&request, "topic_id"), shard->topic_id);
    pack_string(map_key(&request, "from"), "now");
    pack_uint(map_key(&request, "bytes"), 0);
    channel_call(shard->link, buffer_slice(&self->request), TIMEOUTS, on_head, shard);
}

int64_t sink_shards_step(sink_shards *self, const position_set *committed)
{
    int64_t deadline_us = DEADLINE_NEVER;
    for (uint32_t at = 0; at < self->count; at++) {
        shard_link *shard = &self->shards[at];
        const int64_t now_us = clock_steady_us(shard->clock);
        ask_head(self, shard, now_us);
        send_hold(self, shard, committed->shards[at].seq, now_us);
        const int64_t link_us = channel_step(shard->link);
        deadline_us = MIN(deadline_us, link_us);
        if (!shard->is_hold_out)
            deadline_us = MIN(deadline_us, shard->hold_due_us);
        if (lacks_head(self, shard))
            deadline_us = MIN(deadline_us, shard->ask_head_at_us);
    }
    return deadline_us;
}
