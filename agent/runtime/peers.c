#include "agent/runtime/peers.h"

#include "base/net_sharing.h"

typedef struct {
    char *name;
    channel *link;
} peer;

struct peers {
    const partition *home;
    bool use_ipc;
    VECTOR(peer) known;
    platform for_feeds;
    uint64_t catalog_version;
    bool has_new_calls;
};

peers *peers_new(const partition *home, bool use_ipc)
{
    peers *self = NEW(peers);
    self->home = home;
    self->use_ipc = use_ipc;
    self->for_feeds = *home->host;
    self->for_feeds.net = net_sharing_new(home->host->net, home->host->clock);
    return self;
}

void peers_destroy(peers **self)
{
    VECTOR_EACH (each, (*self)->known) {
        channel_destroy(&each->link);
        free(each->name);
    }
    VECTOR_FREE((*self)->known);
    (*self)->for_feeds.net->destroy((*self)->for_feeds.net);
    free(*self);
    *self = NULL;
}

const platform *peers_platform(const peers *self)
{
    return &self->for_feeds;
}

bool peers_locate(const peers *self, const char *name, endpoints *out, error *err)
{
    const catalog *cluster = self->home->catalog;
    const partition_entry *entry = catalog_find_partition(cluster, name);
    const member *agent = entry                      ? catalog_find_member(cluster, entry->agent)
                          : partition_is_lobby(name) ? catalog_find_member(cluster, name + 1)
                                                     : NULL;
    if (!agent)
        return error_set(err, SQLSTATE_NO_RELATION, "the topic has been dropped, and %s with it",
                         name);
    if (entry && !partition_check_not_lost(cluster, entry, err))
        return false;
    const endpoints *ipc = entry ? &entry->ipc : &agent->ipc;
    if (strcmp(agent->name, self->home->agent) == 0)
        *out = partition_inproc(agent->name, name);
    else if (self->use_ipc && ipc->requests[0])
        *out = *ipc;
    else
        *out = entry ? entry->tcp : agent->tcp;
    return true;
}

static channel *channel_to(peers *self, const char *name, error *err)
{
    VECTOR_EACH (each, self->known)
        if (strcmp(each->name, name) == 0)
            return each->link;
    endpoints found;
    if (!peers_locate(self, name, &found, err))
        return NULL;
    const partition_entry *entry = catalog_find_partition(self->home->catalog, name);
    const bool is_guest = entry && !partition_is_first(entry->agent, name);
    char *label = memory_printf("%s %s", is_guest ? "partition" : "agent", name + !entry);
    channel *link = channel_new(self->home->host, found.requests, label, err);
    free(label);
    if (link)
        VECTOR_PUSH(self->known, (peer){memory_strdup(name), link});
    return link;
}

bool peers_call(peers *self, const char *name, slice request, call_timeouts timeouts,
                reply_handler *handle, void *context, error *err)
{
    channel *link = channel_to(self, name, err);
    self->has_new_calls = true;
    if (link)
        channel_call(link, request, timeouts, handle, context);
    return link != NULL;
}

void peers_cancel(peers *self, const void *context)
{
    VECTOR_EACH (each, self->known)
        channel_cancel(each->link, context);
}

/* A channel to what has gone stays until its calls have failed. Returns whether any does. */
static bool follow_moves(peers *self)
{
    bool has_leftovers = false;
    for (size_t at = self->known.count; at-- > 0;) {
        peer *each = &self->known.items[at];
        endpoints found;
        error err;
        const bool is_there = peers_locate(self, each->name, &found, &err);
        if (!is_there && channel_is_idle(each->link)) {
            channel_destroy(&each->link);
            free(each->name);
            VECTOR_REMOVE(self->known, at);
        } else if (!is_there) {
            has_leftovers = true;
        } else if (strcmp(found.requests, channel_endpoint(each->link)) != 0 &&
                   !channel_redirect(each->link, found.requests, &err)) {
            platform_report(self->home->host, self->home->name, "%s", err.message);
        }
    }
    return has_leftovers;
}

int64_t peers_step(peers *self)
{
    if (self->catalog_version != self->home->catalog->version && !follow_moves(self))
        self->catalog_version = self->home->catalog->version;
    self->has_new_calls = false;
    net_sharing_take_news(self->for_feeds.net); /* every feed has its turn after this */
    int64_t deadline_us = net_sharing_step(self->for_feeds.net);
    /* By position, since a handler may call a partition that has no channel yet. */
    for (size_t at = 0; at < self->known.count; at++) {
        const int64_t next_us = channel_step(self->known.items[at].link);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

bool peers_have_news(peers *self)
{
    return net_sharing_take_news(self->for_feeds.net) || self->has_new_calls;
}
