/* A subscriber's side of a multicast topic. It asks the owner for the group and its key, joins, and
 * judges whether multicast arrives. Its subscriber uses tcp whenever it does not.
 *
 * Silence alone proves nothing, as the owner may be down or busy. Multicast has failed when the
 * owner answers requests, and still none of its heartbeats comes. */
#pragma once

#include "topics/channel.h"
#include "topics/multicast/terms.h"

typedef struct multicast_receiver multicast_receiver;

/* Borrows the channel, and the names, which are for reports. */
multicast_receiver *multicast_receiver_new(const platform *host, channel *owner, uint64_t topic_id,
                                           const char *topic_name, const char *own_name);
void multicast_receiver_destroy(multicast_receiver **self);

/* Keeps in touch with the owner, for which it may step the channel. Returns its next deadline. */
int64_t multicast_receiver_step(multicast_receiver *self);
/* Gives frames only in LISTENER_MULTICAST, and has to be called in every state. The frame is valid
 * until the next call of this function. */
bool multicast_receiver_next(multicast_receiver *self, slice *frame);
/* Whether it has work to do in the next call for a frame, though the net may not wake for it. */
bool multicast_receiver_has_more(const multicast_receiver *self);
/* Leaves the group until the next call for a frame, and draws no conclusion from that. */
void multicast_receiver_rest(multicast_receiver *self);

/* LISTENER_GONE once the topic no longer goes by multicast. */
const listener_report *multicast_receiver_report(const multicast_receiver *self);
/* When the last piece came, which may have been only a part of a frame. */
int64_t multicast_receiver_heard_us(const multicast_receiver *self);
/* Counts a hole, and says how long to wait before asking for it. What the network loses, many lose
 * at once, so the wait is random and grows with their number. */
int64_t multicast_receiver_note_hole(multicast_receiver *self);
