#include "agent/gateway/multicast.h"

#include <xxhash.h>

#include "agent/gateway/handlers.h"
#include "base/rights.h"
#include "base/sharding.h"

static bool is_multicast(const relation *definition)
{
    /* An exchange has one reader. */
    return definition->options.multicast && !relation_is_sharded(definition) &&
           !relation_is_exchange(definition);
}

/* Each topic of the cluster gets a port of its own, as long as there are enough. Requests for lost
 * packets come to the sender's port by unicast, and another socket on it would take some away. */
static int64_t port_of(const gateway *door, uint64_t topic_id)
{
    bool is_taken[MULTICAST_PORTS] = {false};
    size_t taken = 0, place = 0;
    VECTOR_EACH (each, door->home->catalog->relations) {
        if (!is_multicast(*each) || (*each)->id > topic_id)
            continue;
        place = (*each)->id % MULTICAST_PORTS;
        while (taken < MULTICAST_PORTS && is_taken[place])
            place = (place + 1) % MULTICAST_PORTS;
        is_taken[place] = true;
        taken++;
    }
    return door->multicast.settings.port + (int64_t)place;
}

/* A user with another password or key is another holder, as the old one may have been stolen. */
static uint64_t holder_of(const user_entry *user)
{
    const char *password = user->password_key.text, *own = user->own_key.text;
    return XXH3_64bits_withSeed(own, strlen(own),
                                XXH3_64bits_withSeed(password, strlen(password), user->id));
}

typedef struct {
    const catalog *known;
    const relation *subject;
} readership;

static bool may_read(const void *context, uint64_t holder)
{
    const readership *self = context;
    VECTOR_EACH (user, self->known->users.entries)
        if (holder_of(user) == holder)
            return rights_allow(self->known, user->id, self->subject, RIGHT_READ);
    return holder == USER_CLUSTER;
}

static void follow_catalog(gateway *door)
{
    partition *home = door->home;
    if (door->multicast.catalog_version == home->catalog->version)
        return;
    door->multicast.catalog_version = home->catalog->version;
    station_list *stations = publisher_stations(home->outlets);
    for (size_t at = stations->count; at-- > 0;) {
        const topic *source = partition_topic(home, stations->items[at]->topic_id);
        if (source && source->owned && is_multicast(source->definition))
            continue;
        multicast_station_destroy(&stations->items[at]);
        VECTOR_REMOVE(*stations, at);
    }
    VECTOR_EACH (each, home->topics) {
        const relation *definition = (*each)->definition;
        if (!(*each)->owned || !is_multicast(definition))
            continue;
        multicast_station *station = publisher_station(home->outlets, definition->id);
        if (!station) {
            station = multicast_station_new(door->host, definition->id, &door->multicast.settings);
            VECTOR_PUSH(*stations, station);
        }
        multicast_station_move(station, port_of(door, definition->id));
        multicast_station_review(station, may_read, &(readership){home->catalog, definition});
    }
}

int64_t multicast_step(gateway *door)
{
    /* First, so that nothing leaves under a key that should have changed. */
    follow_catalog(door);
    station_list *stations = publisher_stations(door->home->outlets);
    if (stations->count == 0)
        return DEADLINE_NEVER;
    const int64_t now_us = clock_steady_us(door->host->clock);
    const bool announces = now_us >= door->multicast.announce_us;
    if (announces)
        door->multicast.announce_us = now_us + HEARTBEAT_US;
    int64_t deadline_us = door->multicast.announce_us;
    VECTOR_EACH (each, *stations) {
        if (announces)
            publisher_announce_multicast(door->home->outlets, (*each)->topic_id);
        const int64_t next_us = multicast_station_step(*each);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

bool handle_listen(request *asked)
{
    const topic *source = request_owned_topic(asked);
    listener_report report;
    if (!source || !listener_report_read(&asked->fields, &report))
        return false;
    follow_catalog(asked->door);
    multicast_station *station =
        publisher_station(asked->door->home->outlets, source->definition->id);
    multicast_offer offer = {.kind = OFFER_NONE};
    const user_entry *user = users_find_id(&asked->door->home->catalog->users, asked->user_id);
    if (station)
        offer = multicast_station_listen(station, &report, user ? holder_of(user) : asked->user_id);
    map_writer answer = request_reply(asked);
    multicast_offer_pack(&offer, &answer);
    return true;
}
