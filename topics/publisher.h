/* An agent's two live outlets: frames for subscribers that can catch up, and maps for plain SUB
 * sockets. Neither waits for anybody, and neither encodes what nobody wants. A topic's frames also
 * go to its multicast station, if it has one. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"
#include "base/relation.h"
#include "topics/frame.h"
#include "topics/multicast/station.h"

/* How often an owner repeats the head of a topic that somebody follows. */
#define HEARTBEAT_US (250 * MILLISECOND_US)

/* Subscribers send only the prefixes that they want. */
#define MAX_SUBSCRIPTION_BYTES 4096

typedef struct publisher publisher;

publisher *publisher_new(net *network, error *err);
void publisher_destroy(publisher **self);
/* Before it binds; see admittance.h. */
void publisher_open_to_users(publisher *self, catalog *const *known);
/* Each may be called for several endpoints. */
bool publisher_bind_live(publisher *self, const char *endpoint, error *err);
bool publisher_bind_plain(publisher *self, const char *endpoint, error *err);

/* Whether any outlet has a subscriber for the topic. */
bool publisher_is_wanted(publisher *self, const relation *topic);
/* Sends a frame that is durable. One without events goes to the live outlet only. */
void publisher_send(publisher *self, const relation *topic, slice frame_bytes);

typedef VECTOR(multicast_station *) station_list;

/* The caller adds, steps and removes them. Those that are left end with the publisher. */
station_list *publisher_stations(publisher *self);
/* NULL if the topic has none. */
multicast_station *publisher_station(const publisher *self, uint64_t topic_id);
/* Sends MULTICAST_NOTICE in the place of a frame, which makes subscribers ask to `listen`. */
void publisher_announce_multicast(publisher *self, uint64_t topic_id);

#define MULTICAST_NOTICE "multicast"
#define LIVE_LABEL_BYTES 12

/* What a shard's frames are published under. The result points into `room`. */
slice live_label(uint64_t topic_id, uint32_t shard, char room[LIVE_LABEL_BYTES]);
