#include "topics/live_feed.h"

#include "topics/publisher.h"

struct live_feed {
    platform host;
    channel *owner;
    const subscriber_options *options;
    char *topic_name, *own_name;

    bool is_joined, is_holding;
    slice held;
    net_socket *unicast;       /* NULL while multicast does its job */
    multicast_receiver *group; /* from when the owner says that there is one */
};

live_feed *live_feed_new(const platform *host, channel *owner, const subscriber_options *options)
{
    live_feed *self = NEW(live_feed);
    self->host = *host;
    self->owner = owner;
    self->options = options;
    self->topic_name = memory_strdup(options->topic_name ? options->topic_name : "");
    self->own_name = memory_strdup(options->own_name ? options->own_name : "subscriber");
    return self;
}

void live_feed_destroy(live_feed **self)
{
    if (!*self)
        return;
    live_feed_leave(*self);
    multicast_receiver_destroy(&(*self)->group);
    free((*self)->topic_name);
    free((*self)->own_name);
    free(*self);
    *self = NULL;
}

/* Closing the socket, unlike unsubscribing, also frees what both ends have queued. */
static void close_unicast(live_feed *self)
{
    if (self->unicast)
        self->host.net->close(self->host.net, &self->unicast);
}

static bool open_unicast(live_feed *self, error *err)
{
    net *network = self->host.net;
    char room[LIVE_LABEL_BYTES];
    self->unicast = network->open(network, NET_SUBSCRIBER, 0, err);
    if (!self->unicast)
        return false;
    network->subscribe(network, self->unicast, live_label(self->options->topic_id, 0, room), true);
    if (!network->attach(network, self->unicast, self->options->owner.live, err))
        close_unicast(self);
    return self->unicast != NULL;
}

bool live_feed_join(live_feed *self, error *err)
{
    self->is_joined = live_feed_multicast(self) || open_unicast(self, err);
    return self->is_joined;
}

void live_feed_leave(live_feed *self)
{
    close_unicast(self);
    if (self->group)
        multicast_receiver_rest(self->group);
    self->is_joined = self->is_holding = false;
}

bool live_feed_is_joined(const live_feed *self)
{
    return self->is_joined;
}

static bool receive_multicast(live_feed *self)
{
    const bool has_frame = multicast_receiver_next(self->group, &self->held);
    if (live_feed_report(self)->state == LISTENER_GONE)
        multicast_receiver_destroy(&self->group);
    if (live_feed_multicast(self))
        close_unicast(self);
    return has_frame;
}

/* If tcp cannot be opened now, the subscriber reads from the log until it can. */
static bool receive_unicast(live_feed *self)
{
    error ignored;
    if (live_feed_multicast(self) || (!self->unicast && !open_unicast(self, &ignored)))
        return false;
    net_message message;
    while (self->host.net->receive(self->host.net, self->unicast, &message)) {
        self->held = message.body;
        if (!slice_is(message.body, MULTICAST_NOTICE))
            return true;
        if (!self->group)
            self->group = multicast_receiver_new(&self->host, self->owner, self->options->topic_id,
                                                 self->topic_name, self->own_name);
    }
    return false;
}

bool live_feed_peek(live_feed *self, slice *frame)
{
    if (self->group)
        multicast_receiver_step(self->group);
    if (self->is_joined && !self->is_holding)
        self->is_holding = (self->group && receive_multicast(self)) || receive_unicast(self);
    *frame = self->held;
    return self->is_holding;
}

void live_feed_drop(live_feed *self)
{
    self->is_holding = false;
}

int64_t live_feed_deadline(live_feed *self)
{
    if (!self->group)
        return DEADLINE_NEVER;
    const int64_t deadline_us = multicast_receiver_step(self->group);
    return self->is_joined && !self->is_holding && multicast_receiver_has_more(self->group)
               ? DEADLINE_NOW
               : deadline_us;
}

const listener_report *live_feed_report(const live_feed *self)
{
    return self->group ? multicast_receiver_report(self->group) : NULL;
}

multicast_receiver *live_feed_multicast(const live_feed *self)
{
    return self->group && live_feed_report(self)->state == LISTENER_MULTICAST ? self->group : NULL;
}
