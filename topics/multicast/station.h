/* The owner's side of one multicast topic: who listens, who holds its key, and a sender for as long
 * as anybody is there. */
#pragma once

#include "topics/multicast/sender.h"
#include "topics/multicast/terms.h"

#define MAX_LISTENERS 4096

typedef struct {
    listener_report report;
    int64_t number; /* counts the topic's listeners, whose ids are their own secret */
    uint64_t holder;
    int64_t heard_us;
} station_listener;

/* Others only read it. */
typedef struct {
    platform host;
    uint64_t topic_id;
    net_group group; /* its address is 0 if this agent has none */
    VECTOR(station_listener) listeners;
    size_t tuned;
    int64_t listeners_ever;
    VECTOR(uint64_t) holders; /* the users who were given the present key */

    multicast_sender *sender;
    multicast_totals totals;
    int64_t key_changes;
    error trouble; /* why there is no sender; its message is empty if nothing is wrong */
    int64_t retry_us, sweep_us;
    int unheard_sweeps; /* in a row, at which all who had joined had fallen back */
} multicast_station;

multicast_station *multicast_station_new(const platform *host, uint64_t topic_id,
                                         const net_group *group);
void multicast_station_destroy(multicast_station **self);

/* Answers `listen`. `holder` stands for the user, who may read the topic. */
multicast_offer multicast_station_listen(multicast_station *self, const listener_report *report,
                                         uint64_t holder);
/* Changes the key if any that holds it may no longer read, and forgets their listeners. */
void multicast_station_review(multicast_station *self,
                              bool (*may_read)(const void *context, uint64_t holder),
                              const void *context);
/* Listeners follow when they next ask. */
void multicast_station_move(multicast_station *self, int64_t port);

bool multicast_station_is_wanted(const multicast_station *self);
/* Nothing leaves before the next step. */
void multicast_station_send(multicast_station *self, slice frame);
int64_t multicast_station_step(multicast_station *self);
