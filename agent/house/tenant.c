#include "agent/house/tenant.h"

#include "agent/house/addresses.h"
#include "topics/directory.h"

/* Relations count their references, so two threads cannot share one. */
static catalog *copy_for_thread(const catalog *original)
{
    buffer packed = {0};
    arena *memory = arena_new();
    error err;
    pack_catalog(&packed, original, 0);
    const msgpack_object *whole = message_parse(buffer_slice(&packed), memory, &err);
    ASSERT(whole);
    catalog *copy = unpack_catalog(whole, original, &err);
    ASSERT(copy);
    arena_destroy(&memory);
    buffer_free(&packed);
    return copy;
}

tenant *tenant_start(const holdings *store, driver *runner, const agent_options *options,
                     const char *name, uint64_t token, const error *obstacle)
{
    tenant *self = NEW(tenant);
    self->host = store->host;
    self->runner = runner;
    self->place = (berth){.name = memory_strdup(name),
                          .directory = holdings_path(store, name),
                          .is_first = partition_is_first(options->name, name),
                          .token = token,
                          .catalog = copy_for_thread(store->catalog)};
    addresses_of_berth(options, &self->place);
    const partition_entry *entry = catalog_find_partition(store->catalog, name);
    self->epoch = entry ? entry->epoch : 0;
    self->rejected_id = entry ? entry->rejected_id : 0;
    if (obstacle) {
        self->has_failed = true;
        self->failure = *obstacle;
        tenant_wreck(self, options);
    } else {
        self->running = runner->start(runner, options, &self->place);
    }
    return self;
}

void tenant_destroy(tenant **self)
{
    tenant *it = *self;
    tenant_stop(it, false);
    tenant_reap(it, true);
    it->host->net->close(it->host->net, &it->wreck);
    catalog_destroy(&it->place.catalog);
    free(it->place.name);
    free(it->place.directory);
    buffer_free(&it->label);
    free(it);
    *self = NULL;
}

void tenant_stop(tenant *self, bool is_clean)
{
    if (self->running && !self->is_leaving)
        self->runner->stop(self->runner, self->running, is_clean);
    self->is_leaving = true;
}

bool tenant_reap(tenant *self, bool waits)
{
    if (!self->running || self->runner->reap(self->runner, &self->running, waits, &self->failure))
        return true;
    self->has_failed = true;
    return false;
}

void tenant_wreck(tenant *self, const agent_options *options)
{
    net *network = self->host->net;
    error err;
    partition_explain_stop(options->name, self->place.name, &self->failure);
    platform_report(self->host, self->place.name, "%s", self->failure.message);
    /* Clients are to look for the next owner, and not to give up. */
    const partition_entry *entry = catalog_find_partition(self->place.catalog, self->place.name);
    if (entry && partition_copies_in_sync(entry) > 1)
        memcpy(self->failure.code, SQLSTATE_UNAVAILABLE, sizeof self->failure.code);
    self->wreck = network->open(network, NET_SERVER, 4 * options->limits.max_frame_bytes, &err);
    bool ok = self->wreck != NULL;
    for (size_t at = 0; ok && at < COUNT_OF(self->place.doors); at++) {
        const char *endpoint = self->place.doors[at].requests;
        ok = !endpoint[0] || network->attach(network, self->wreck, endpoint, &err);
    }
    if (!ok)
        platform_report(self->host, self->place.name, "%s", err.message);
}

void tenant_serve_wreck(tenant *self)
{
    net *network = self->host->net;
    buffer refusal = {0};
    for (net_message asked; self->wreck && network->receive(network, self->wreck, &asked);) {
        refusal.size = 0;
        pack_error(&refusal, &self->failure);
        network->send(network, self->wreck, asked.label, buffer_slice(&refusal));
    }
    buffer_free(&refusal);
}

void tenant_hear(tenant *self, const standing *said, slice label)
{
    self->has_reported = true;
    self->heard = *said;
    self->label.size = 0;
    if (said->has_stopped) {
        self->has_failed = true;
        self->failure = said->failure;
    } else {
        buffer_append(&self->label, label.data, label.size);
    }
}

void tenant_tell(tenant *self, net_socket *socket, const catalog *latest, const tidings *news,
                 const limits *bounds)
{
    const tidings *known = &self->heard.known;
    const bool is_behind = self->heard.version < latest->version;
    if (self->label.size == 0 || self->is_leaving ||
        (!is_behind && known->contact == news->contact &&
         !memory_has_drifted(known->others_bytes, news->others_bytes, bounds)))
        return;
    buffer answer = {0};
    map_writer fields = map_begin(&answer);
    pack_tidings(&fields, news);
    if (is_behind)
        pack_catalog(map_key(&fields, "catalog"), latest, self->heard.version);
    self->host->net->send(self->host->net, socket, buffer_slice(&self->label),
                          buffer_slice(&answer));
    self->label.size = 0;
    buffer_free(&answer);
}
