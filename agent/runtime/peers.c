#include "agent/runtime/peers.h"

typedef struct {
    char *name;
    channel *link;
} peer;

struct peers {
    const partition *home;
    bool use_ipc;
    VECTOR(peer) known;
    uint64_t catalog_version;
    bool has_new_calls;
};

peers *peers_new(const partition *home, bool use_ipc)
{
    peers *self = NEW(peers);
    self->home = home;
    self->use_ipc = use_ipc;
    return self;
}

void peers_destroy(peers **self)
{
    VECTOR_EACH (each, (*self)->known) {
        channel_destroy(&each->link);
        free(each->name);
    }
    VECTOR_FREE((*self)->known);
    free(*self);
    *self = NULL;
}

const endpoints *peers_endpoints(const peers *self, const char *name)
{
    const partition_entry *entry = catalog_find_partition(self->home->catalog, name);
    ASSERT(entry);
    return self->use_ipc && entry->ipc.requests[0] ? &entry->ipc : &entry->tcp;
}

static channel *channel_to(peers *self, const char *name, error *err)
{
    VECTOR_EACH (each, self->known)
        if (strcmp(each->name, name) == 0)
            return each->link;
    char *label = memory_printf("agent %s", name);
    channel *link =
        channel_new(self->home->host, peers_endpoints(self, name)->requests, label, err);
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

static void follow_move(peers *self, peer moved)
{
    const char *endpoint = peers_endpoints(self, moved.name)->requests;
    error err;
    if (strcmp(endpoint, channel_endpoint(moved.link)) != 0 &&
        !channel_redirect(moved.link, endpoint, &err))
        platform_report(self->home->host, self->home->name, "%s", err.message);
}

int64_t peers_step(peers *self)
{
    const bool may_have_moved = self->catalog_version != self->home->catalog->version;
    self->catalog_version = self->home->catalog->version;
    self->has_new_calls = false;
    int64_t deadline_us = DEADLINE_NEVER;
    /* By position, since a handler may call an agent that has no channel yet. */
    for (size_t at = 0; at < self->known.count; at++) {
        if (may_have_moved)
            follow_move(self, self->known.items[at]);
        const int64_t next_us = channel_step(self->known.items[at].link);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

bool peers_have_new_calls(const peers *self)
{
    return self->has_new_calls;
}
