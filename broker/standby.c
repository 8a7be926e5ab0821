#include "broker/standby.h"

#include "broker/etcd/election.h"
#include "broker/etcd/lodging.h"
#include "topics/message.h"

#define REQUESTS_PER_STEP 64
/* After this a broker that stops leaves its lease to run out. */
#define HANDOVER_US SECOND_US
/* etcd counts as back when nothing has failed for this long. */
#define CALM_US (2 * SECOND_US)

struct standby {
    platform host;
    limits limits;
    lodging *home;
    net_socket *socket;
    etcd_link *link;
    etcd_keys keys;
    seal key;
    election *vote;

    /* Since it won. The last two are NULL until the catalog has been read. */
    uint64_t lease;
    journal *records;
    catalog_store *store;
    broker *leader;

    int64_t stop_by_us;
    bool has_failed;
    error failure;
    const char *followed;  /* the leader that was last reported */
    int64_t calm_after_us; /* 0 unless trouble has been reported */
    arena *memory, *scratch;
};

static int64_t now_us(const standby *self)
{
    return clock_steady_us(self->host.clock);
}

static bool open_parts(standby *self, const broker_options *options, const etcd_options *etcd,
                       error *err)
{
    if (etcd->secret_path && !seal_read(etcd->secret_path, &self->key, err))
        return false;
    self->link = etcd_link_new(etcd, self->host.clock, err);
    self->home = self->link ? lodging_open(&self->host, options->directory, err) : NULL;
    self->socket = self->home ? broker_listen(&self->host, options, err) : NULL;
    return self->socket != NULL;
}

standby *standby_new(const platform *host, const broker_options *options, const etcd_options *etcd,
                     const char *url, error *err)
{
    standby *self = NEW(standby);
    *self = (standby){.host = *host,
                      .limits = options->limits,
                      .stop_by_us = DEADLINE_NEVER,
                      .followed = "",
                      .memory = arena_new(),
                      .scratch = arena_new()};
    self->keys = etcd_keys_under(etcd->prefix ? etcd->prefix : ETCD_DEFAULT_PREFIX, self->memory);
    if (open_parts(self, options, etcd, err))
        self->vote =
            election_new(self->link, &self->keys, arena_strdup(self->memory, url), host->clock);
    else
        standby_destroy(&self);
    return self;
}

static void step_down(standby *self)
{
    if (self->leader)
        broker_resign(&self->leader);
    catalog_store_destroy(&self->store);
    journal_destroy(&self->records);
    self->lease = 0;
}

void standby_destroy(standby **self)
{
    standby *it = *self;
    if (!it)
        return;
    step_down(it);
    election_destroy(&it->vote);
    etcd_link_destroy(&it->link);
    if (it->socket)
        it->host.net->close(it->host.net, &it->socket);
    lodging_destroy(&it->home);
    arena_destroy(&it->memory);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

void standby_stop(standby *self)
{
    if (self->stop_by_us != DEADLINE_NEVER)
        return;
    step_down(self);
    election_resign(self->vote, false);
    self->stop_by_us = now_us(self) + HANDOVER_US;
}

static void fail(standby *self, const error *cause)
{
    self->has_failed = true;
    self->failure = *cause;
    error_prepend(&self->failure, "cannot use the catalog under \"%s\" in etcd", self->keys.prefix);
    standby_stop(self);
}

/* A broker that does not belong fails here, before it stands for election. */
static void follow_election(standby *self)
{
    const election_view *view = election_look(self->vote);
    if (self->lease && self->lease != view->lease) {
        platform_report(&self->host, "broker", "has lost the lead");
        step_down(self);
    }
    if (!view->has_looked || self->lease)
        return;
    journal_head head;
    error err;
    if (!journal_head_read(buffer_slice(&view->head), &self->key, &head, &err) ||
        !lodging_accept(self->home, &head, &err)) {
        fail(self, &err);
    } else if (view->lease) {
        self->lease = view->lease;
        self->records = journal_new(self->link, &self->keys, &self->key, self->lease,
                                    buffer_slice(&view->head), self->host.clock);
    } else if (view->leader_url.size &&
               !slice_is(buffer_slice(&view->leader_url), self->followed)) {
        self->followed = arena_strndup(self->memory, view->leader_url.data, view->leader_url.size);
        platform_report(&self->host, "broker", "stands by for %s", self->followed);
    }
}

static bool take_office(standby *self, error *err)
{
    const catalog *stored = journal_stored(self->records);
    if (!stored) {
        catalog *first = lodging_first_catalog(self->home, err);
        if (!first)
            return false;
        journal_write(self->records, first);
        catalog_destroy(&first);
        return true;
    }
    const journal_head head = {.cluster_id = stored->cluster_id, .version = stored->version};
    if (!lodging_accept(self->home, &head, err))
        return false;
    self->store = catalog_store_deferred(stored);
    self->leader = broker_lead(&self->host, &self->limits, self->store, self->socket);
    self->followed = "";
    platform_report(&self->host, "broker", "leads");
    return true;
}

static void follow_journal(standby *self)
{
    const journal_state state = journal_status(self->records);
    const catalog *stored = journal_stored(self->records);
    error err;
    if (state == JOURNAL_DAMAGED) {
        err = *journal_trouble(self->records);
        fail(self, &err);
    } else if (state == JOURNAL_FENCED) {
        platform_report(&self->host, "broker", "has lost the lead: etcd refuses its writes");
        step_down(self);
        election_resign(self->vote, true);
    } else if (self->leader && stored->version > catalog_store_durable(self->store)->version) {
        catalog_store_confirm(self->store, stored);
    } else if (!self->leader && state == JOURNAL_IDLE && !take_office(self, &err)) {
        fail(self, &err);
    }
}

static const error *find_trouble(const standby *self)
{
    const election_view *view = election_look(self->vote);
    const error *trouble = self->records ? journal_trouble(self->records) : NULL;
    return trouble ? trouble : view->is_troubled ? &view->trouble : NULL;
}

static void report_trouble(standby *self)
{
    const error *trouble = find_trouble(self);
    if (trouble && !self->calm_after_us)
        platform_report(&self->host, "broker", "waiting for %s", trouble->message);
    if (trouble) {
        self->calm_after_us = now_us(self) + CALM_US;
    } else if (self->calm_after_us && now_us(self) >= self->calm_after_us) {
        self->calm_after_us = 0;
        platform_report(&self->host, "broker", "etcd is back");
    }
}

/* A leader that etcd does not answer goes on with heartbeats, and takes no change. Its agents look
 * for another meanwhile. */
static int64_t lead(standby *self)
{
    error doubt;
    const error *obstacle = journal_trouble(self->records);
    if (!election_is_sure(self->vote)) {
        const error *trouble = find_trouble(self);
        error_fill(&doubt, SQLSTATE_UNAVAILABLE, "%s",
                   trouble ? trouble->message : "etcd has not renewed its lease");
        obstacle = &doubt;
    }
    catalog_store_obstruct(self->store, obstacle);
    const int64_t deadline_us = broker_step(self->leader);
    const catalog *current = catalog_store_current(self->store);
    if (journal_status(self->records) == JOURNAL_IDLE &&
        current->version > journal_stored(self->records)->version)
        journal_write(self->records, current);
    return deadline_us;
}

static void pack_refusal(standby *self, slice request, buffer *out)
{
    const error *trouble = find_trouble(self);
    const buffer *leader_url = &election_look(self->vote)->leader_url;
    error err;
    map_reader fields = map_read(message_parse(request, self->scratch, &err), self->scratch, &err);
    if (strcmp(map_string(&fields, "op"), "leader") == 0) {
        map_writer reply = map_begin(out);
        pack_bool(map_key(&reply, "leads"), false);
        return;
    }
    if (trouble)
        error_fill(&err, SQLSTATE_UNAVAILABLE, "the broker is waiting for %s", trouble->message);
    else if (leader_url->size && !self->lease)
        error_fill(&err, SQLSTATE_UNAVAILABLE,
                   "this broker stands by for %.*s; --broker should name them all, with commas",
                   SLICE_ARGS(*leader_url));
    else
        error_fill(&err, SQLSTATE_UNAVAILABLE, "no broker leads yet");
    pack_error(out, &err);
}

static int64_t refuse_requests(standby *self)
{
    net *network = self->host.net;
    for (int taken = 0; taken < REQUESTS_PER_STEP; taken++) {
        net_message message;
        if (!network->receive(network, self->socket, &message))
            return DEADLINE_NEVER;
        buffer reply = {0};
        pack_refusal(self, message.body, &reply);
        network->send(network, self->socket, message.label, buffer_slice(&reply));
        buffer_free(&reply);
        arena_reset(self->scratch);
    }
    return DEADLINE_NOW;
}

static void lower(int64_t *deadline_us, int64_t other_us)
{
    *deadline_us = MIN(*deadline_us, other_us);
}

int64_t standby_step(standby *self)
{
    int64_t deadline_us = etcd_link_step(self->link);
    if (self->stop_by_us == DEADLINE_NEVER)
        follow_election(self);
    if (self->records)
        follow_journal(self);
    if (self->stop_by_us == DEADLINE_NEVER)
        report_trouble(self);
    lower(&deadline_us, self->leader ? lead(self) : refuse_requests(self));
    if (self->records)
        lower(&deadline_us, journal_step(self->records));
    lower(&deadline_us, election_step(self->vote));
    /* Again, for the calls that were just made. What it brings is dealt with in the next step. */
    lower(&deadline_us, etcd_link_step(self->link));
    return MIN(deadline_us, self->stop_by_us);
}

int standby_descriptor(const standby *self)
{
    return etcd_link_descriptor(self->link);
}

standby_state standby_status(const standby *self, const error **cause)
{
    const election_view *view = election_look(self->vote);
    *cause = &self->failure;
    if (self->stop_by_us != DEADLINE_NEVER) {
        if (election_is_resigning(self->vote) && now_us(self) < self->stop_by_us)
            return STANDBY_BUSY;
        return self->has_failed ? STANDBY_FAILED : STANDBY_STOPPED;
    }
    if (self->leader)
        return STANDBY_LEADS;
    if (*self->followed && !self->lease && view->head.size)
        return STANDBY_STANDS_BY;
    return view->is_troubled && lodging_has_used_etcd(self->home) ? STANDBY_CUT_OFF : STANDBY_BUSY;
}
