/* A topic's frames as its owner publishes them, any of which may be missing. They come by multicast
 * where the topic has that and it arrives, and otherwise by tcp or ipc. */
#pragma once

#include "topics/multicast/receiver.h"
#include "topics/subscriber.h"

typedef struct live_feed live_feed;

/* Borrows the channel, and `options->owner`, which may change while the feed is not joined. */
live_feed *live_feed_new(const platform *host, channel *owner, const subscriber_options *options);
void live_feed_destroy(live_feed **self);

bool live_feed_join(live_feed *self, error *err);
void live_feed_leave(live_feed *self);
bool live_feed_is_joined(const live_feed *self);

/* The next frame, which stays the next until it is dropped or the feed is left. Its bytes last
 * until the call after that. May step the channel. */
bool live_feed_peek(live_feed *self, slice *frame);
void live_feed_drop(live_feed *self);
/* When to peek again, unless the net wakes first. */
int64_t live_feed_deadline(live_feed *self);

/* NULL unless the topic goes by multicast. */
const listener_report *live_feed_report(const live_feed *self);
/* NULL unless that is how frames come now. */
multicast_receiver *live_feed_multicast(const live_feed *self);
