#include "replication/replicator.h"

#include "replication/worker.h"
#include "topics/directory.h"

#define CONNECT_US (2 * SECOND_US)
#define REPLY_US (10 * SECOND_US)
#define RETRY_US (50 * MILLISECOND_US)
#define RESTART_US (5 * SECOND_US)

typedef struct {
    worker_task task;
    uint64_t id; /* the errand's; for TASK_RUN, the connector's */
    relation *subject;
    bool is_wanted;
    worker *thread; /* NULL before it starts, and once it has ended */
    buffer outcome; /* of an errand that is done */
    int64_t start_at_us;
} job;

struct replicator {
    const platform *host;
    replicator_options options;
    uint64_t instance;
    channel *broker;
    catalog *relations;
    uint64_t revision;
    bool has_joined, stands_by, is_asking, is_refused;
    bool has_lost_broker; /* and has said so */
    int64_t ask_at_us;
    error refusal;
    VECTOR(job) jobs; /* the broker bounds their number */
};

replicator *replicator_new(const platform *host, const replicator_options *options, error *err)
{
    channel *broker = channel_to_broker(host, options->broker_url, err);
    if (!broker)
        return NULL;
    replicator *self = NEW(replicator);
    self->host = host;
    self->options = *options;
    self->instance = (clock_random(host->clock) >> 1) | 1;
    self->broker = broker;
    self->relations = catalog_new();
    return self;
}

static void job_free(job *self)
{
    worker_destroy(&self->thread);
    relation_release(&self->subject);
    buffer_free(&self->outcome);
}

void replicator_destroy(replicator **self)
{
    replicator *it = *self;
    if (!it)
        return;
    VECTOR_EACH (each, it->jobs)
        if (each->thread)
            worker_stop(each->thread);
    VECTOR_EACH (each, it->jobs)
        job_free(each);
    VECTOR_FREE(it->jobs);
    channel_destroy(&it->broker);
    catalog_destroy(&it->relations);
    free(it);
    *self = NULL;
}

static void want(replicator *self, worker_task task, uint64_t id, const relation *subject)
{
    VECTOR_EACH (each, self->jobs) {
        if (each->task == task && each->id == id) {
            each->is_wanted = true;
            relation_release(&each->subject);
            each->subject = relation_retain(subject);
            return;
        }
    }
    VECTOR_PUSH(
        self->jobs,
        (job){.task = task, .id = id, .subject = relation_retain(subject), .is_wanted = true});
}

static bool want_errand(replicator *self, const msgpack_object *object, arena *memory, error *err)
{
    map_reader fields = map_read(object, memory, err);
    const uint64_t id = map_uint(&fields, "id");
    const bool is_release = strcmp(map_string(&fields, "task"), "release") == 0;
    relation *subject = fields.failed ? NULL : unpack_relation(map_find(object, "relation"), err);
    if (!subject)
        return false;
    want(self, is_release ? TASK_RELEASE : TASK_PREPARE, id, subject);
    relation_release(&subject);
    return true;
}

static bool is_being_released(const replicator *self, uint64_t connector_id)
{
    VECTOR_EACH (each, self->jobs)
        if (each->task == TASK_RELEASE && each->is_wanted && each->subject->id == connector_id)
            return true;
    return false;
}

static bool take_orders(replicator *self, const msgpack_object *orders, arena *memory, error *err)
{
    map_reader fields = map_read(orders, memory, err);
    const uint64_t revision = map_uint(&fields, "revision");
    const bool stands_by = !map_flag(&fields, "active");
    const msgpack_object_array errands = map_array(&fields, "errands");
    const msgpack_object *changes = map_find(orders, "catalog");
    if (fields.failed)
        return false;
    if (changes) {
        catalog *next = unpack_catalog(changes, self->relations, err);
        if (!next)
            return false;
        catalog_destroy(&self->relations);
        self->relations = next;
    }
    if (stands_by != self->stands_by)
        platform_report(self->host, self->options.name,
                        stands_by ? "stands by, as another replication agent is active"
                                  : "takes over the sources and sinks");
    self->stands_by = stands_by;

    VECTOR_EACH (each, self->jobs)
        each->is_wanted = false;
    bool ok = true;
    for (uint32_t at = 0; ok && at < errands.size; at++)
        ok = want_errand(self, &errands.ptr[at], memory, err);
    VECTOR_EACH (each, self->relations->relations)
        if (!stands_by && relation_is_connector(*each) && !is_being_released(self, (*each)->id))
            want(self, TASK_RUN, (*each)->id, *each);
    self->revision = revision;
    return ok;
}

static void on_failure(replicator *self, const error *cause)
{
    self->is_refused = error_is(cause, SQLSTATE_WRONG_STATE);
    self->refusal = *cause;
    self->ask_at_us = clock_steady_us(self->host->clock) + RETRY_US;
    /* A broken call may be only a restart; the next one tells. */
    if (!self->is_refused && !self->has_lost_broker && !error_is(cause, SQLSTATE_OUTCOME_UNKNOWN)) {
        self->has_lost_broker = true;
        platform_report(self->host, self->options.name, "waiting for the broker: %s",
                        cause->message);
    }
}

static void on_orders(void *context, const reply *answer)
{
    replicator *self = context;
    arena *memory = arena_new();
    error err;
    self->is_asking = false;
    if (answer->failure) {
        on_failure(self, answer->failure);
    } else if (!take_orders(self, answer->map, memory, &err)) {
        on_failure(self, &err);
    } else {
        if (self->has_lost_broker && self->has_joined)
            platform_report(self->host, self->options.name, "the broker is back");
        self->has_lost_broker = false;
        self->has_joined = true;
    }
    arena_destroy(&memory);
}

static int64_t ask_broker(replicator *self)
{
    if (self->is_asking || self->is_refused)
        return DEADLINE_NEVER;
    if (clock_steady_us(self->host->clock) < self->ask_at_us)
        return self->ask_at_us;
    buffer question = {0};
    map_writer fields = request_begin(&question, "replicate");
    pack_string(map_key(&fields, "name"), self->options.name);
    pack_uint(map_key(&fields, "instance"), self->instance);
    pack_uint(map_key(&fields, "cluster_id"), self->relations->cluster_id);
    pack_uint(map_key(&fields, "version"), self->relations->version);
    pack_uint(map_key(&fields, "revision"), self->revision);
    pack_bool(map_key(&fields, "standby"), self->stands_by);
    size_t done = 0;
    VECTOR_EACH (each, self->jobs)
        done += each->outcome.size > 0;
    pack_array(map_key(&fields, "outcomes"), done);
    VECTOR_EACH (each, self->jobs) {
        if (!each->outcome.size)
            continue;
        map_writer entry = map_begin(&question);
        pack_uint(map_key(&entry, "id"), each->id);
        buffer_append(map_key(&entry, "outcome"), each->outcome.data, each->outcome.size);
    }
    channel_call(self->broker, buffer_slice(&question), (call_timeouts){CONNECT_US, REPLY_US},
                 on_orders, self);
    buffer_free(&question);
    self->is_asking = true;
    return DEADLINE_NOW;
}

/* An errand's outcome goes out at once, in a poll that replaces the one that is waiting. A run ends
 * only when it is told to, or if it could not begin. */
static void finish(replicator *self, job *ended)
{
    worker_destroy(&ended->thread);
    if (ended->task != TASK_RUN) {
        channel_cancel(self->broker, self);
        self->is_asking = false;
        return;
    }
    arena *memory = arena_new();
    error ignored;
    map_reader outcome =
        map_read(message_parse(buffer_slice(&ended->outcome), memory, &ignored), memory, &ignored);
    if (map_has(&outcome, "message")) {
        platform_report(self->host, self->options.name, "cannot run \"%s\": %s",
                        ended->subject->name, map_string(&outcome, "message"));
        ended->start_at_us = clock_steady_us(self->host->clock) + RESTART_US;
    }
    ended->outcome.size = 0;
    arena_destroy(&memory);
}

/* A connector is run or released by one thread at a time. */
static bool must_wait(const replicator *self, const job *next)
{
    VECTOR_EACH (each, self->jobs)
        if (each->thread && each->subject->id == next->subject->id && each->task != TASK_PREPARE &&
            next->task != TASK_PREPARE)
            return true;
    return false;
}

static int64_t start(replicator *self, job *next)
{
    if (next->thread || next->outcome.size || must_wait(self, next))
        return DEADLINE_NEVER;
    if (clock_steady_us(self->host->clock) < next->start_at_us)
        return next->start_at_us;
    const uint64_t source_id = next->subject->source_id;
    error err;
    if (source_id && !catalog_find_id(self->relations, source_id))
        error_fill(&err, SQLSTATE_NO_RELATION, "the source has been dropped");
    else
        next->thread = worker_start(self->host, &self->options, next->task, self->relations,
                                    next->subject, &err);
    if (!next->thread) {
        worker_pack_failure(&next->outcome, &err);
        finish(self, next);
    }
    return DEADLINE_NOW;
}

static int64_t tend_jobs(replicator *self)
{
    for (size_t at = self->jobs.count; at-- > 0;) {
        job *each = &self->jobs.items[at];
        if (each->thread && worker_take_outcome(each->thread, &each->outcome))
            finish(self, each);
        if (each->thread && each->is_wanted) {
            worker_offer_catalog(each->thread, self->relations);
        } else if (each->thread) {
            worker_stop(each->thread);
        } else if (!each->is_wanted) {
            job_free(each);
            VECTOR_REMOVE(self->jobs, at);
        }
    }
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (each, self->jobs) {
        const int64_t due_us = start(self, each);
        deadline_us = MIN(deadline_us, due_us);
    }
    return deadline_us;
}

int64_t replicator_step(replicator *self)
{
    const int64_t broker_us = channel_step(self->broker);
    const int64_t jobs_us = tend_jobs(self);
    const int64_t ask_us = ask_broker(self);
    return MIN(broker_us, MIN(jobs_us, ask_us));
}

bool replicator_has_joined(const replicator *self)
{
    return self->has_joined;
}

const error *replicator_refusal(const replicator *self)
{
    return self->is_refused ? &self->refusal : NULL;
}
