#include "topics/publisher.h"

#include <endian.h>

#include "base/sharding.h"
#include "topics/admittance.h"
#include "topics/events.h"

struct publisher {
    net *network;
    net_socket *live, *plain;
    station_list stations;
    arena *memory;
    buffer message;
};

slice live_label(uint64_t topic_id, uint32_t shard, char room[LIVE_LABEL_BYTES])
{
    topic_id = htobe64(topic_id);
    shard = htobe32(shard);
    memcpy(room, &topic_id, sizeof topic_id);
    memcpy(room + sizeof topic_id, &shard, sizeof shard);
    return (slice){room, LIVE_LABEL_BYTES};
}

static slice plain_label(const relation *topic)
{
    return (slice){topic->name, strlen(topic->name) + 1};
}

publisher *publisher_new(net *network, error *err)
{
    publisher *self = NEW(publisher);
    self->network = network;
    self->memory = arena_new();
    self->live = network->open(network, NET_PUBLISHER, MAX_SUBSCRIPTION_BYTES, err);
    if (self->live)
        self->plain = network->open(network, NET_PUBLISHER, MAX_SUBSCRIPTION_BYTES, err);
    if (!self->plain)
        publisher_destroy(&self);
    return self;
}

void publisher_destroy(publisher **self_pointer)
{
    publisher *self = *self_pointer;
    if (!self)
        return;
    if (self->live)
        self->network->close(self->network, &self->live);
    if (self->plain)
        self->network->close(self->network, &self->plain);
    VECTOR_EACH (each, self->stations)
        multicast_station_destroy(each);
    VECTOR_FREE(self->stations);
    arena_destroy(&self->memory);
    buffer_free(&self->message);
    free(self);
    *self_pointer = NULL;
}

void publisher_open_to_users(publisher *self, catalog *const *known)
{
    admit_to_live(self->network, self->live, known);
    admit_to_plain(self->network, self->plain, known);
}

bool publisher_bind_live(publisher *self, const char *endpoint, error *err)
{
    return self->network->attach(self->network, self->live, endpoint, err);
}

bool publisher_bind_plain(publisher *self, const char *endpoint, error *err)
{
    return self->network->attach(self->network, self->plain, endpoint, err);
}

station_list *publisher_stations(publisher *self)
{
    return &self->stations;
}

multicast_station *publisher_station(const publisher *self, uint64_t topic_id)
{
    VECTOR_EACH (each, self->stations)
        if ((*each)->topic_id == topic_id)
            return *each;
    return NULL;
}

static void send_live(publisher *self, uint64_t topic_id, slice body)
{
    char room[LIVE_LABEL_BYTES];
    slice label = live_label(topic_id, 0, room);
    if (self->network->is_wanted(self->network, self->live, label))
        self->network->send(self->network, self->live, label, body);
}

void publisher_announce_multicast(publisher *self, uint64_t topic_id)
{
    send_live(self, topic_id, slice_of(MULTICAST_NOTICE));
}

/* A table with history and its timeline are one relation to users, who get one of the two. An
 * exchange has the name of its view, but rows that are not the view's. */
static bool is_wanted_plain(publisher *self, const relation *topic)
{
    return relation_has_rhythm(topic) == (topic->timeline_of != 0) &&
           !relation_is_exchange(topic) &&
           self->network->is_wanted(self->network, self->plain, plain_label(topic));
}

bool publisher_is_wanted(publisher *self, const relation *topic)
{
    char room[LIVE_LABEL_BYTES];
    const multicast_station *station = publisher_station(self, topic->id);
    return self->network->is_wanted(self->network, self->live, live_label(topic->id, 0, room)) ||
           (station && multicast_station_is_wanted(station)) || is_wanted_plain(self, topic);
}

/* A frame that cannot be read is left out, which its readers see as a gap in `seq`. */
static void send_maps(publisher *self, const relation *topic, slice frame_bytes)
{
    error err;
    frame opened;
    if (!frame_open(frame_bytes, &opened, &err) || opened.header.events == 0)
        return;
    const batch *rows =
        frame_decode(&opened, &topic->schema, FRAME_TRUSTED, FRAME_NO_LIMIT, self->memory, &err);
    if (rows) {
        self->message.size = 0;
        map_writer map = map_begin(&self->message);
        pack_uint(map_key(&map, "shard"), opened.header.shard);
        pack_uint(map_key(&map, "epoch"), opened.header.epoch);
        pack_uint(map_key(&map, "seq"), opened.header.seq);
        pack_event_maps(map_key(&map, "events"), rows, topic->kind == RELATION_CTABLE);
        self->network->send(self->network, self->plain, plain_label(topic),
                            buffer_slice(&self->message));
    }
    arena_reset(self->memory);
}

void publisher_send(publisher *self, const relation *topic, slice frame_bytes)
{
    send_live(self, topic->id, frame_bytes);
    multicast_station *station = publisher_station(self, topic->id);
    if (station)
        multicast_station_send(station, frame_bytes);
    if (is_wanted_plain(self, topic))
        send_maps(self, topic, frame_bytes);
}
