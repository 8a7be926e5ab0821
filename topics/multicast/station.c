#include "topics/multicast/station.h"

#define RETRY_US SECOND_US
#define SWEEP_US SECOND_US
#define MAX_UNHEARD_SWEEPS 10

multicast_station *multicast_station_new(const platform *host, uint64_t topic_id,
                                         const net_group *group)
{
    multicast_station *self = NEW(multicast_station);
    self->host = *host;
    self->topic_id = topic_id;
    self->group = *group;
    if (!group->address)
        error_fill(&self->trouble, SQLSTATE_WRONG_STATE,
                   "the topic's agent was started without --multicast-interface and "
                   "--multicast-group");
    return self;
}

static void close_sender(multicast_station *self)
{
    multicast_sender_destroy(&self->sender);
    self->holders.count = 0;
    self->unheard_sweeps = 0;
}

void multicast_station_destroy(multicast_station **self)
{
    if (!*self)
        return;
    close_sender(*self);
    VECTOR_FREE((*self)->listeners);
    VECTOR_FREE((*self)->holders);
    free(*self);
    *self = NULL;
}

static bool open_sender(multicast_station *self)
{
    const int64_t now_us = clock_steady_us(self->host.clock);
    if (!self->sender && self->group.address && now_us >= self->retry_us) {
        self->trouble = (error){0};
        self->sender = multicast_sender_new(&self->host, self->topic_id, &self->group,
                                            &self->totals, &self->trouble);
        if (!self->sender) {
            error_prepend(&self->trouble, "the topic's agent cannot send");
            self->retry_us = now_us + RETRY_US;
        }
    }
    return self->sender != NULL;
}

static void forget_listener(multicast_station *self, size_t at)
{
    self->tuned -= self->listeners.items[at].report.is_tuned;
    VECTOR_REMOVE(self->listeners, at);
}

/* False if there is no room for it. */
static bool note_listener(multicast_station *self, const listener_report *report, uint64_t holder)
{
    size_t at = 0;
    while (at < self->listeners.count && (self->listeners.items[at].report.id != report->id ||
                                          self->listeners.items[at].holder != holder))
        at++;
    if (at == MAX_LISTENERS)
        return false;
    if (at == self->listeners.count)
        VECTOR_PUSH(self->listeners,
                    (station_listener){.number = ++self->listeners_ever, .holder = holder});
    station_listener *known = &self->listeners.items[at];
    self->tuned = self->tuned - known->report.is_tuned + report->is_tuned;
    known->report = *report;
    known->heard_us = clock_steady_us(self->host.clock);
    if (report->state == LISTENER_GONE)
        forget_listener(self, at);
    return true;
}

static void note_holder(multicast_station *self, uint64_t holder)
{
    VECTOR_EACH (each, self->holders)
        if (*each == holder)
            return;
    VECTOR_PUSH(self->holders, holder);
}

static multicast_offer refusal(const char *reason)
{
    multicast_offer offer = {.kind = OFFER_REFUSED};
    TERMS_SET(offer.refusal, reason);
    return offer;
}

multicast_offer multicast_station_listen(multicast_station *self, const listener_report *report,
                                         uint64_t holder)
{
    if (!note_listener(self, report, holder))
        return refusal("the topic has as many multicast listeners as it can have");
    if (report->state == LISTENER_GONE)
        return (multicast_offer){.kind = OFFER_NONE};
    if (!open_sender(self))
        return refusal(self->trouble.message);
    note_holder(self, holder);
    const piece_sealer *keys = multicast_sender_keys(self->sender);
    return (multicast_offer){.kind = OFFER_MADE,
                             .group = self->group,
                             .key = keys->key,
                             .next = keys->next,
                             .listeners = (int64_t)self->listeners.count};
}

void multicast_station_review(multicast_station *self,
                              bool (*may_read)(const void *context, uint64_t holder),
                              const void *context)
{
    bool is_exposed = false;
    VECTOR_EACH (each, self->holders)
        is_exposed = is_exposed || !may_read(context, *each);
    if (!is_exposed)
        return;
    multicast_sender_change_keys(self->sender);
    self->key_changes++;
    self->holders.count = 0;
    for (size_t at = self->listeners.count; at-- > 0;)
        if (!may_read(context, self->listeners.items[at].holder))
            forget_listener(self, at);
}

void multicast_station_move(multicast_station *self, int64_t port)
{
    if (port != self->group.port)
        close_sender(self);
    self->group.port = port;
}

bool multicast_station_is_wanted(const multicast_station *self)
{
    return self->sender && self->tuned > 0;
}

void multicast_station_send(multicast_station *self, slice frame)
{
    if (multicast_station_is_wanted(self))
        multicast_sender_add(self->sender, frame);
}

static bool is_unheard(const multicast_station *self)
{
    VECTOR_EACH (each, self->listeners)
        if (each->report.is_tuned && each->report.state != LISTENER_FALLBACK)
            return false;
    return self->tuned > 0;
}

/* If nobody hears, the fault may be here: a socket does not outlive its interface, and never says
 * so. The next `listen` opens another. */
static void sweep(multicast_station *self, int64_t now_us)
{
    self->sweep_us = now_us + SWEEP_US;
    for (size_t at = self->listeners.count; at-- > 0;)
        if (now_us - self->listeners.items[at].heard_us > LISTEN_LEASE_US)
            forget_listener(self, at);
    self->unheard_sweeps = is_unheard(self) ? self->unheard_sweeps + 1 : 0;
    if (self->listeners.count == 0 || self->unheard_sweeps == MAX_UNHEARD_SWEEPS)
        close_sender(self);
}

int64_t multicast_station_step(multicast_station *self)
{
    if (!self->sender && self->listeners.count == 0)
        return DEADLINE_NEVER;
    const int64_t now_us = clock_steady_us(self->host.clock);
    if (now_us >= self->sweep_us)
        sweep(self, now_us);
    const int64_t send_us = self->sender ? multicast_sender_step(self->sender) : DEADLINE_NEVER;
    return MIN(send_us, self->sweep_us);
}
