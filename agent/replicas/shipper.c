#include "agent/replicas/shipper.h"

#include <inttypes.h>

#include "agent/replicas/fence.h"
#include "agent/replicas/layout.h"
#include "agent/replicas/replica_link.h"
#include "agent/replicas/watched_disk.h"
#include "base/partitions.h"

#define BLOCKS_PER_SEGMENT 32
#define MIN_BLOCK_BYTES 256
/* Shorter than a lease, so that a replica which dies while all is quiet holds up no query. */
#define DROP_AFTER_US (3 * SECOND_US / 2)
/* Longer than the broker takes to see that the replicas are down, if that is the cause. */
#define CUT_OFF_AFTER_US (3 * SECOND_US)
/* So that an owner which is cut off has been replaced by then, if it can be. */
#define COMPLAIN_AFTER_US CUT_OFF_AFTER_US
#define ASK_AGAIN_US (250 * MILLISECOND_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 2 * SECOND_US})

typedef struct {
    replica listed;
    replica_link *link;
    bool is_joining; /* it has caught up, and is waited for so that it can be vouched for */
    bool is_vouched; /* the broker may be about to count it as in sync */
    int64_t complain_at_us;
} target;

struct shipper {
    platform host;
    disk *storage; /* the one beneath */
    const char *directory;
    link_source source; /* `files` is NULL until they are needed */
    fence guard;

    bool is_followed; /* the catalog has this owner */
    bool needs_replica;
    uint64_t revision;
    VECTOR(target) targets;

    int64_t ask_at_us;
    bool has_failed, is_leaving, should_save;
    error failure;
};

static int64_t now_us(const shipper *self)
{
    return clock_steady_us(self->host.clock);
}

static void fail(shipper *self, const error *cause)
{
    if (!self->has_failed)
        self->failure = *cause;
    self->has_failed = true;
}

static void on_change(void *context, const file_change *made)
{
    shipper *self = context;
    if (!self->source.files)
        return;
    VECTOR_EACH (each, self->targets)
        replica_link_prepare(each->link, made);
    inventory_note(self->source.files, made);
    VECTOR_EACH (each, self->targets)
        replica_link_note(each->link, made);
}

static void on_disk_failure(void *context, const file_change *tried)
{
    shipper *self = context;
    error err;
    if (self->source.files && !inventory_note_failure(self->source.files, tried, &err))
        fail(self, &err);
    VECTOR_EACH (each, self->targets)
        replica_link_restart(each->link);
}

static bool list_files(shipper *self, error *err)
{
    self->source.files = inventory_open(self->storage, self->directory, err);
    if (self->source.files)
        inventory_set_block_bytes(self->source.files, self->source.block_bytes);
    return self->source.files != NULL;
}

shipper *shipper_new(const platform *host, const shipper_options *options, error *err)
{
    const partition_entry *entry = options->entry;
    const uint64_t block_bytes = options->segment_bytes / BLOCKS_PER_SEGMENT;
    shipper *self = NEW(shipper);
    *self = (shipper){
        .host = *host,
        .storage = host->disk,
        .directory = options->directory,
        .source = {.host = &self->host,
                   .partition = options->partition,
                   .partition_id = entry ? entry->rejected_id : 0,
                   .epoch = entry ? entry->epoch : 0,
                   .block_bytes = MIN(MAX(block_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES)},
        .is_followed = !entry};
    self->host.disk = watched_disk_new(host->disk, options->directory,
                                       (disk_watcher){self, on_change, on_disk_failure});
    if (has_replica_folder(self->storage, self->directory) &&
        !(list_files(self, err) && fence_load(self->storage, self->directory, &self->guard, err)))
        shipper_destroy(&self);
    return self;
}

static void drop_targets(shipper *self)
{
    VECTOR_EACH (each, self->targets)
        replica_link_destroy(&each->link);
    VECTOR_FREE(self->targets);
}

void shipper_destroy(shipper **self)
{
    shipper *it = *self;
    if (!it)
        return;
    error err;
    if (it->should_save && it->source.files && !inventory_save(it->source.files, &err))
        platform_report(&it->host, it->source.partition, "%s", err.message);
    drop_targets(it);
    inventory_destroy(&it->source.files);
    watched_disk_destroy(&it->host.disk);
    free(it);
    *self = NULL;
}

const platform *shipper_host(const shipper *self)
{
    return &self->host;
}

int64_t shipper_promised_us(const shipper *self)
{
    return self->guard.promised_us;
}

/* Takes the link of one that it had already. */
static target carry_over(shipper *self, const replica *listed, const member *keeper)
{
    target next = {.listed = *listed};
    VECTOR_EACH (old, self->targets) {
        if (old->link && replica_link_leads_to(old->link, keeper)) {
            next.link = old->link;
            next.is_joining = old->is_joining && !listed->is_in_sync;
            next.is_vouched = old->is_vouched;
            old->link = NULL;
            return next;
        }
    }
    /* What was asked before a restart may still reach the broker. */
    next.is_vouched = !listed->is_in_sync && self->guard.vouched_before > self->revision;
    error err;
    next.link = replica_link_new(&self->source, keeper, &err);
    if (!next.link)
        fail(self, &err);
    return next;
}

static void follow_entry(shipper *self, const catalog *stored, const partition_entry *entry)
{
    /* A request that names an earlier revision can no longer take effect. */
    if (entry->revision != self->revision) {
        VECTOR_EACH (each, self->targets)
            each->is_vouched = false;
        self->ask_at_us = DEADLINE_NOW;
    }
    self->revision = entry->revision;
    self->needs_replica = entry->needs_replica;
    self->is_followed = true;
    __typeof__(self->targets) next = {0};
    for (uint32_t at = 0; at < entry->replica_count; at++) {
        const member *known = catalog_find_member(stored, entry->replicas[at].agent);
        member keeper = known ? *known : (member){.name = ""};
        keeper.disk_id = entry->replicas[at].disk_id;
        const target added = carry_over(self, &entry->replicas[at], &keeper);
        if (added.link)
            VECTOR_PUSH(next, added);
    }
    drop_targets(self);
    self->targets = next;
}

void shipper_follow(shipper *self, const catalog *stored)
{
    link_source *claim = &self->source;
    if (claim->catalog_version == stored->version || self->has_failed)
        return;
    claim->catalog_version = stored->version;
    const partition_entry *entry = catalog_find_partition(stored, claim->partition);
    if (!entry || entry->epoch < claim->epoch)
        return;
    if (claim->epoch == 0 || entry->epoch == claim->epoch) {
        claim->partition_id = entry->rejected_id;
        claim->epoch = entry->epoch;
        follow_entry(self, stored, entry);
        return;
    }
    error cause;
    error_fill(&cause, SQLSTATE_WRONG_AGENT,
               "partition %s belongs to agent %s since epoch %" PRIu64, entry->name, entry->agent,
               entry->epoch);
    fail(self, &cause);
}

static bool is_needed(const target *it)
{
    return it->listed.is_in_sync || it->is_joining || it->is_vouched;
}

static uint32_t count_in_sync(const shipper *self)
{
    uint32_t count = 0;
    VECTOR_EACH (each, self->targets)
        count += each->listed.is_in_sync;
    return count;
}

/* The first that is needed and has no lease, or with `syncs` that lacks one of those; or NULL. */
static const target *find_awaited(const shipper *self, bool syncs)
{
    VECTOR_EACH (each, self->targets) {
        if (!is_needed(each))
            continue;
        const link_standing link = replica_link_standing(each->link);
        if (link.leased_until_us <= now_us(self) || (syncs && !link.has_all_syncs))
            return each;
    }
    return NULL;
}

bool shipper_has_lease(const shipper *self)
{
    return self->is_followed && !self->has_failed && !find_awaited(self, false);
}

bool shipper_confirms(const shipper *self)
{
    return self->is_followed && !self->has_failed && !find_awaited(self, true) &&
           (!self->needs_replica || count_in_sync(self) > 0);
}

void shipper_note_confirmed(shipper *self, uint64_t position)
{
    self->source.confirmed = MAX(self->source.confirmed, position);
}

uint64_t shipper_shipped_bytes(const shipper *self)
{
    uint64_t bytes = 0;
    VECTOR_EACH (each, self->targets)
        bytes += replica_link_standing(each->link).taken_bytes;
    return bytes;
}

void shipper_explain(const shipper *self, error *out)
{
    const target *awaited = find_awaited(self, true);
    const error *trouble = awaited ? replica_link_standing(awaited->link).trouble : NULL;
    if (awaited)
        error_fill(out, SQLSTATE_UNAVAILABLE, "partition %s waits for its replica on agent %s%s%s",
                   self->source.partition, awaited->listed.agent, trouble ? ": " : "",
                   trouble ? trouble->message : "");
    else
        error_fill(out, SQLSTATE_UNAVAILABLE, "partition %s waits for %s", self->source.partition,
                   self->is_followed ? "a replica to be in sync" : "the catalog");
}

const error *shipper_failure(const shipper *self)
{
    return self->has_failed ? &self->failure : NULL;
}

void shipper_leave(shipper *self, int64_t time_us, bool is_sound)
{
    self->should_save = is_sound;
    if (self->is_leaving)
        return;
    error cause;
    error_fill(&cause, SQLSTATE_UNAVAILABLE, "partition %s has been stopped here",
               self->source.partition);
    fail(self, &cause);
    self->is_leaving = true;
    VECTOR_EACH (each, self->targets)
        replica_link_leave(each->link, time_us);
}

bool shipper_has_left(const shipper *self)
{
    VECTOR_EACH (each, self->targets)
        if (!replica_link_has_left(each->link))
            return false;
    return true;
}

static int64_t after(int64_t since_us, int64_t span_us)
{
    return since_us == DEADLINE_NEVER ? DEADLINE_NEVER : since_us + span_us;
}

static bool is_overdue(const shipper *self, const target *it)
{
    return now_us(self) >= after(replica_link_standing(it->link).idle_since_us, DROP_AFTER_US);
}

static int64_t step_target(shipper *self, target *it)
{
    const int64_t deadline_us = replica_link_step(it->link, is_needed(it));
    const link_standing link = replica_link_standing(it->link);
    if (link.is_final)
        fail(self, link.trouble);
    const bool is_late = is_overdue(self, it);
    it->is_joining = !it->listed.is_in_sync && !is_late && !link.trouble &&
                     (it->is_joining || link.has_caught_up);
    if (!is_needed(it))
        return deadline_us;
    return MIN(deadline_us,
               is_late ? now_us(self) + ASK_AGAIN_US : after(link.idle_since_us, DROP_AFTER_US));
}

/* An agent that has yet to hear of a catalog without its replica would remove the files. */
static bool may_vouch_for(const target *it)
{
    const link_standing link = replica_link_standing(it->link);
    return is_needed(it) && link.has_all_syncs && link.knows_catalog;
}

/* What the broker is to be asked, if anything. */
typedef struct {
    bool in_sync[MAX_REPLICAS];
    bool is_news, adds;
    bool is_cut_off; /* from all replicas, which could go on without it */
} proposal;

/* A replica that is overdue stays if there would be none without it: the owner could not go on
 * anyway, and that copy may yet be the one that survives. */
static proposal propose(const shipper *self)
{
    proposal out = {.is_cut_off = count_in_sync(self) >= 2};
    uint32_t count = 0;
    for (size_t at = 0; at < self->targets.count; at++) {
        const target *it = &self->targets.items[at];
        const link_standing link = replica_link_standing(it->link);
        out.in_sync[at] = it->listed.is_in_sync ? !is_overdue(self, it) : may_vouch_for(it);
        count += out.in_sync[at];
        if (it->listed.is_in_sync)
            out.is_cut_off &= now_us(self) >= after(link.silent_since_us, CUT_OFF_AFTER_US);
    }
    for (size_t at = 0; at < self->targets.count; at++) {
        const target *it = &self->targets.items[at];
        out.in_sync[at] |= it->listed.is_in_sync && count == 0 && self->needs_replica;
        out.adds |= out.in_sync[at] && !it->listed.is_in_sync;
        out.is_news |= it->is_vouched || out.in_sync[at] != it->listed.is_in_sync;
    }
    return out;
}

static bool vouch(shipper *self, const proposal *wish, error *err)
{
    for (size_t at = 0; at < self->targets.count; at++)
        self->targets.items[at].is_vouched |=
            wish->in_sync[at] && !self->targets.items[at].listed.is_in_sync;
    if (self->guard.vouched_before > self->revision)
        return true;
    self->guard.epoch = self->source.epoch;
    self->guard.vouched_before = self->revision + 1;
    return fence_store(self->storage, self->directory, &self->guard, err);
}

/* The outcome comes with the catalog, and until then the request is repeated. */
static void ask(shipper *self, channel *broker, const proposal *wish)
{
    error err;
    if (wish->adds && !vouch(self, wish, &err)) {
        fail(self, &err);
        return;
    }
    size_t count = 0;
    for (size_t at = 0; at < self->targets.count; at++)
        count += wish->in_sync[at];
    buffer request = {0};
    map_writer fields = request_begin(&request, "in_sync");
    pack_string(map_key(&fields, "partition"), self->source.partition);
    pack_uint(map_key(&fields, "id"), self->source.partition_id);
    pack_uint(map_key(&fields, "epoch"), self->source.epoch);
    pack_uint(map_key(&fields, "revision"), self->revision);
    pack_bool(map_key(&fields, "cut_off"), wish->is_cut_off && !wish->is_news);
    pack_array(map_key(&fields, "replicas"), count);
    for (size_t at = 0; at < self->targets.count; at++)
        if (wish->in_sync[at])
            pack_string(&request, self->targets.items[at].listed.agent);
    channel_call(broker, buffer_slice(&request), TIMEOUTS, NULL, NULL);
    buffer_free(&request);
    self->ask_at_us = now_us(self) + ASK_AGAIN_US;
}

static int64_t consult_broker(shipper *self, channel *broker)
{
    const proposal wish = propose(self);
    if (!wish.is_news && !wish.is_cut_off)
        return DEADLINE_NEVER;
    if (now_us(self) < self->ask_at_us)
        return self->ask_at_us;
    if (!channel_is_connected(broker))
        return now_us(self) + ASK_AGAIN_US;
    ask(self, broker, &wish);
    return DEADLINE_NOW;
}

/* The broker cannot see for itself that an agent which is up is of no use as a replica. */
static int64_t complain_if_due(shipper *self, channel *broker, target *it)
{
    const int64_t since_us = replica_link_standing(it->link).failing_since_us;
    const int64_t due_us = MAX(after(since_us, COMPLAIN_AFTER_US), it->complain_at_us);
    if (now_us(self) < due_us)
        return due_us;
    it->complain_at_us = now_us(self) + ASK_AGAIN_US;
    if (!channel_is_connected(broker))
        return it->complain_at_us;
    buffer request = {0};
    map_writer fields = request_begin(&request, "stalled");
    pack_string(map_key(&fields, "partition"), self->source.partition);
    pack_uint(map_key(&fields, "epoch"), self->source.epoch);
    pack_string(map_key(&fields, "replica"), it->listed.agent);
    pack_int(map_key(&fields, "for_us"), now_us(self) - since_us);
    channel_call(broker, buffer_slice(&request), TIMEOUTS, NULL, NULL);
    buffer_free(&request);
    return DEADLINE_NOW;
}

int64_t shipper_step(shipper *self, channel *broker)
{
    error err;
    if (self->targets.count == 0 || (self->has_failed && !self->is_leaving))
        return DEADLINE_NEVER;
    if (!self->is_leaving && !self->source.files && !list_files(self, &err)) {
        fail(self, &err);
        return DEADLINE_NOW;
    }
    int64_t deadline_us = DEADLINE_NEVER, next_us;
    VECTOR_EACH (each, self->targets) {
        next_us = step_target(self, each);
        deadline_us = MIN(deadline_us, next_us);
    }
    if (self->has_failed)
        return self->is_leaving ? deadline_us : DEADLINE_NOW;
    next_us = consult_broker(self, broker);
    deadline_us = MIN(deadline_us, next_us);
    VECTOR_EACH (each, self->targets) {
        next_us = complain_if_due(self, broker, each);
        deadline_us = MIN(deadline_us, next_us);
    }
    if (inventory_step(self->source.files, now_us(self), &deadline_us, &err))
        return deadline_us;
    fail(self, &err);
    return DEADLINE_NOW;
}
