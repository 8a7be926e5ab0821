#include "agent/house/house.h"

#include <stdio.h>

#include "agent/house/addresses.h"
#include "agent/house/membership.h"
#include "agent/house/switchboard.h"
#include "agent/house/tenant.h"
#include "agent/replicas/keeper.h"

#define SWEEP_RETRY_US (10 * SECOND_US)
/* ZeroMQ lets go of a port a moment after its socket is closed. */
#define REBIND_PAUSE_US (10 * MILLISECOND_US)
#define REBIND_PATIENCE_US (5 * SECOND_US)

struct house {
    const platform *host;
    agent_options options;
    driver *runner;
    char lobby[MAX_PARTITION_NAME_BYTES + 1];
    holdings *store;
    membership *member;
    keeper *replicas;
    switchboard *board;
    net_socket *socket; /* for `follow` */
    arena *scratch;

    VECTOR(tenant *) tenants;
    uint64_t last_token;
    bool has_port; /* P has been bound */
    bool is_short; /* of a partition that it should run, and cannot start yet */
    uint64_t swept_version;
    int64_t sweep_at_us;
    int64_t first_at_us,
        rebind_until_us; /* when a first partition may start, and until when fail */
    bool has_failed;
    error failure;
};

static int64_t now_us(const house *self)
{
    return clock_steady_us(self->host->clock);
}

static void fail(house *self, const error *cause)
{
    if (!self->has_failed)
        self->failure = *cause;
    self->has_failed = true;
}

bool house_has_catalog(const house *self)
{
    return catalog_find_member(self->store->catalog, self->options.name) != NULL;
}

static const partition_entry *owned_entry(const house *self, const char *name)
{
    const partition_entry *entry = catalog_find_partition(self->store->catalog, name);
    return holdings_own(self->store, entry) ? entry : NULL;
}

/* A new agent expects to be given a partition of its name. */
static const char *first_name(const house *self)
{
    const char *own = self->options.name;
    return !house_has_catalog(self) || owned_entry(self, own) ? own : self->lobby;
}

static bool may_stay(const house *self, tenant *subject)
{
    const partition_entry *entry = owned_entry(self, subject->place.name);
    if (!entry)
        return strcmp(subject->place.name, first_name(self)) == 0;
    if (subject->epoch == 0) {
        subject->epoch = entry->epoch;
        subject->rejected_id = entry->rejected_id;
    }
    return subject->epoch == entry->epoch && subject->rejected_id == entry->rejected_id;
}

static tenant *find_tenant(const house *self, const char *name)
{
    VECTOR_EACH (each, self->tenants)
        if (strcmp((*each)->place.name, name) == 0)
            return *each;
    return NULL;
}

static bool has_guests(const house *self)
{
    VECTOR_EACH (entry, self->store->catalog->partitions)
        if (holdings_own(self->store, entry) && strcmp(entry->name, self->options.name) != 0)
            return true;
    return false;
}

static bool has_replicas(const house *self, const tenant *subject)
{
    const partition_entry *entry = owned_entry(self, subject->place.name);
    return entry && entry->replica_count > 0;
}

/* Damage stops only the partition that has it, and a replica may take that over. */
static void on_failure_to_open(house *self, tenant *subject)
{
    const error *cause = &subject->failure;
    const bool is_damaged = error_is(cause, SQLSTATE_DAMAGED);
    if (!subject->place.is_first ||
        (is_damaged && (has_guests(self) || has_replicas(self, subject)))) {
        tenant_wreck(subject, &self->options);
    } else if (error_is(cause, SQLSTATE_CONNECTION) && now_us(self) < self->rebind_until_us) {
        self->first_at_us = now_us(self) + REBIND_PAUSE_US;
        tenant_stop(subject, false);
    } else {
        fail(self, cause);
    }
}

static void let_tenants_go(house *self)
{
    for (size_t at = self->tenants.count; at-- > 0;) {
        tenant *subject = self->tenants.items[at];
        if (!subject->is_leaving && !may_stay(self, subject)) {
            if (!partition_is_lobby(subject->place.name))
                platform_report(self->host, self->options.name, "stops running partition %s",
                                subject->place.name);
            tenant_stop(subject, false);
        }
        if (!tenant_reap(subject, false) && !subject->is_leaving)
            on_failure_to_open(self, subject);
        if (!subject->is_leaving || subject->running)
            continue;
        if (subject->place.is_first && (subject->has_reported || subject->wreck))
            self->rebind_until_us = now_us(self) + REBIND_PATIENCE_US;
        tenant_destroy(&self->tenants.items[at]);
        VECTOR_REMOVE(self->tenants, at);
        self->sweep_at_us = DEADLINE_NOW;
    }
}

static bool is_in_use(void *context, const char *partition)
{
    return find_tenant(context, partition) != NULL;
}

static int64_t sweep(house *self)
{
    const uint64_t version = self->store->catalog->version;
    if (version == self->swept_version && now_us(self) < self->sweep_at_us)
        return self->sweep_at_us;
    self->swept_version = version;
    bool has_more;
    error err;
    if (holdings_sweep(self->store, is_in_use, self, &has_more, &err))
        return self->sweep_at_us = has_more ? DEADLINE_NOW : DEADLINE_NEVER;
    platform_report(self->host, self->options.name, "old files stay for now: %s", err.message);
    return self->sweep_at_us = now_us(self) + SWEEP_RETRY_US;
}

static bool is_port_free(const house *self)
{
    VECTOR_EACH (each, self->tenants)
        if ((*each)->place.is_first)
            return false;
    return now_us(self) >= self->first_at_us;
}

/* False if it must wait. */
static bool take_in(house *self, const char *name)
{
    const tenant *present = find_tenant(self, name);
    if (present)
        return !present->is_leaving;
    if (holdings_is_stale(self->store, name) ||
        (partition_is_first(self->options.name, name) && !is_port_free(self)))
        return false;
    error err;
    if (partition_is_lobby(name) && !holdings_erase(self->store, name, &err)) {
        fail(self, &err);
        return false;
    }
    const partition_entry *entry = owned_entry(self, name);
    const keeper_progress progress =
        entry ? keeper_release(self->replicas, entry, &err) : KEEPER_DONE;
    if (progress == KEEPER_WAITS)
        return false;
    VECTOR_PUSH(self->tenants,
                tenant_start(self->store, self->runner, &self->options, name, ++self->last_token,
                             progress == KEEPER_FAILED ? &err : NULL));
    return true;
}

static int64_t take_tenants_in(house *self)
{
    const uint64_t last_token = self->last_token;
    self->is_short = !take_in(self, first_name(self));
    VECTOR_EACH (entry, self->store->catalog->partitions)
        if (holdings_own(self->store, entry) && !take_in(self, entry->name))
            self->is_short = true;
    if (self->last_token != last_token)
        return DEADLINE_NOW;
    return self->is_short && self->first_at_us > 0 ? now_us(self) + REBIND_PAUSE_US
                                                   : DEADLINE_NEVER;
}

static void hear_tenants(house *self)
{
    net *network = self->host->net;
    for (net_message asked; network->receive(network, self->socket, &asked);) {
        standing said;
        error err;
        ASSERT(unpack_follow(asked.body, self->scratch, &said, &err));
        VECTOR_EACH (each, self->tenants)
            if ((*each)->place.token == said.token)
                tenant_hear(*each, &said, asked.label);
        arena_reset(self->scratch);
    }
}

static void tell_tenants(house *self)
{
    uint64_t memory_bytes = 0;
    VECTOR_EACH (each, self->tenants)
        memory_bytes += (*each)->heard.memory_bytes;
    VECTOR_EACH (each, self->tenants) {
        const tidings news = {membership_contact(self->member),
                              memory_bytes - (*each)->heard.memory_bytes};
        tenant_tell(*each, self->socket, self->store->catalog, &news, &self->options.limits);
        tenant_serve_wreck(*each);
        self->has_port |= (*each)->place.is_first && ((*each)->has_reported || (*each)->wreck);
    }
}

/* DDL does not wait for a partition that has stopped. */
static uint64_t version_taken(const house *self)
{
    uint64_t taken = self->is_short ? 0 : self->store->catalog->version;
    VECTOR_EACH (each, self->tenants)
        if (!(*each)->has_failed)
            taken = MIN(taken, (*each)->heard.version);
    return taken;
}

static void lower(int64_t *deadline_us, int64_t other_us)
{
    *deadline_us = MIN(*deadline_us, other_us);
}

static bool is_orphaned(const house *self, const partition_entry *entry)
{
    return keeper_has_lost_owner(self->replicas, entry->name);
}

static bool has_failed_here(const house *self, const partition_entry *entry)
{
    const tenant *subject = entry->replica_count > 0 ? find_tenant(self, entry->name) : NULL;
    return subject && subject->has_failed && !subject->is_leaving;
}

static void pack_those(const house *self, bool (*is_such)(const house *, const partition_entry *),
                       const char *key, map_writer *join)
{
    size_t count = 0;
    VECTOR_EACH (entry, self->store->catalog->partitions)
        count += is_such(self, entry);
    if (count > 0)
        pack_array(map_key(join, key), count);
    VECTOR_EACH (entry, self->store->catalog->partitions) {
        if (!is_such(self, entry))
            continue;
        map_writer fields = map_begin(join->out);
        pack_string(map_key(&fields, "partition"), entry->name);
        pack_uint(map_key(&fields, "epoch"), entry->epoch);
    }
}

/* What the broker needs to know to give a partition to another agent. */
static void pack_troubles(void *context, map_writer *join)
{
    pack_those(context, is_orphaned, "orphaned", join);
    pack_those(context, has_failed_here, "failed", join);
}

int64_t house_step(house *self)
{
    int64_t deadline_us = membership_receive(self->member);
    if (membership_refusal(self->member))
        fail(self, membership_refusal(self->member));
    hear_tenants(self);
    let_tenants_go(self);
    if (self->has_failed)
        return DEADLINE_NEVER;
    if (self->board)
        switchboard_follow(self->board, self->store->catalog);
    /* Only now, so that none hears of a catalog in which it is not this agent's. */
    tell_tenants(self);
    lower(&deadline_us, keeper_step(self->replicas));
    lower(&deadline_us, sweep(self));
    lower(&deadline_us, take_tenants_in(self));
    lower(&deadline_us, keeper_release_deadline(self->replicas));
    /* An agent that cannot get its ports must not tell the cluster to use them. */
    if (self->has_port)
        lower(&deadline_us, membership_ask(self->member, version_taken(self), pack_troubles, self));
    return deadline_us;
}

static bool open_parts(house *self, error *err)
{
    const agent_options *options = &self->options;
    net *network = self->host->net;
    self->store = holdings_open(self->host, options->name, options->directory, err);
    if (!self->store)
        return false;
    const member me = addresses_of_agent(options, self->store->disk_id);
    endpoint_text inside, copies;
    addresses_port(options, PORT_COPIES, copies);
    self->replicas = keeper_new(self->store, copies);
    addresses_inside(options, "house", inside);
    self->member = membership_new(self->store, &me, options->broker_url, err);
    self->socket = self->member ? network->open(network, NET_SERVER, 0, err) : NULL;
    if (!self->socket || !network->attach(network, self->socket, inside, err))
        return false;
    self->board = options->has_switchboard ? switchboard_start(options, err) : NULL;
    return self->board || !options->has_switchboard;
}

house *house_new(const platform *host, const agent_options *options, driver *runner, error *err)
{
    if (!agent_name_check(options->name, err))
        return NULL;
    house *self = NEW(house);
    *self = (house){.host = host, .options = *options, .runner = runner, .scratch = arena_new()};
    snprintf(self->lobby, sizeof self->lobby, LOBBY_MARK "%s", options->name);
    if (!open_parts(self, err))
        house_destroy(&self);
    return self;
}

void house_destroy(house **self)
{
    house *it = *self;
    if (!it)
        return;
    VECTOR_EACH (each, it->tenants)
        tenant_stop(*each, false);
    VECTOR_EACH (each, it->tenants)
        tenant_destroy(each);
    VECTOR_FREE(it->tenants);
    switchboard_stop(&it->board);
    it->host->net->close(it->host->net, &it->socket);
    membership_destroy(&it->member);
    keeper_destroy(&it->replicas);
    holdings_destroy(&it->store);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

house_state house_status(const house *self, const error **cause)
{
    *cause = &self->failure;
    if (self->has_failed)
        return HOUSE_FAILED;
    bool is_damaged = false, is_open = !self->is_short && self->tenants.count > 0;
    VECTOR_EACH (each, self->tenants) {
        if ((*each)->has_failed && !(*each)->is_leaving) {
            *cause = &(*each)->failure;
            is_damaged = true;
        }
        is_open = is_open && ((*each)->has_failed || (*each)->has_reported);
    }
    if (!is_open || version_taken(self) < self->store->catalog->version)
        return HOUSE_OPENING;
    if (is_damaged)
        return HOUSE_DAMAGED;
    return membership_has_joined(self->member) ? HOUSE_READY : HOUSE_JOINING;
}

bool house_stop(house *self, error *err)
{
    bool ok = true;
    VECTOR_EACH (each, self->tenants)
        tenant_stop(*each, true);
    VECTOR_EACH (each, self->tenants) {
        if (!tenant_reap(*each, true) && ok) {
            *err = (*each)->failure;
            ok = false;
        }
    }
    keeper_stop(self->replicas);
    return ok;
}
