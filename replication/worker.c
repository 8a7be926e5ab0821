#include "replication/worker.h"

#include <ctype.h>

#include "base/actor.h"
#include "replication/connector_state.h"
#include "topics/directory.h"

struct worker {
    net *network;
    zactor_t *thread;
    uint64_t version; /* of the last catalog that it was sent */
    bool is_stopping;
};

/* Lent to the thread until it signals. */
typedef struct {
    const platform *host;
    const replicator_options *options;
    worker_task task;
    const catalog *relations;
    const relation *subject;
} assignment;

static const connector_kind *find_kind(const connector *self, error *err)
{
    const relation *definition = connector_definition(self);
    buffer known = {0};
    for (const connector_kind *const *each = self->options->kinds; *each; each++) {
        if ((*each)->kind != definition->kind)
            continue;
        if (strcmp((*each)->system, definition->outside.system) == 0) {
            buffer_free(&known);
            return *each;
        }
        buffer_append_string(&known, known.size ? ", " : "");
        for (const char *letter = (*each)->system; *letter; letter++)
            buffer_append_char(&known, (char)toupper((unsigned char)*letter));
    }
    error_fill(err, SQLSTATE_UNSUPPORTED, "there is no kind of %s called \"%s\"; the kinds are: %s",
               relation_kind_name(definition->kind), definition->outside.system,
               buffer_string(&known));
    buffer_free(&known);
    return NULL;
}

static void pack_failure(map_writer *outcome, const error *cause)
{
    pack_string(map_key(outcome, "code"), cause->code);
    pack_string(map_key(outcome, "message"), cause->message);
}

void worker_pack_failure(buffer *outcome, const error *cause)
{
    map_writer fields = map_begin(outcome);
    pack_failure(&fields, cause);
}

static void perform(connector *self, worker_task task, relation *subject, buffer *outcome)
{
    error err;
    buffer notice = {0};
    const connector_kind *kind = find_kind(self, &err);
    const bool ok = kind && connector_open(self, task == TASK_RUN, &err) &&
                    (task == TASK_PREPARE   ? kind->prepare(self, subject, &notice, &err)
                     : task == TASK_RELEASE ? kind->release(self, &notice, &err)
                                            : connector_keep_running(self, kind));
    map_writer fields = map_begin(outcome);
    if (!ok)
        pack_failure(&fields, &err);
    else if (task == TASK_PREPARE)
        pack_relation(map_key(&fields, "relation"), subject);
    if (notice.size)
        pack_text(map_key(&fields, "notice"), buffer_slice(&notice));
    buffer_free(&notice);
}

/* Definitions count their references, so threads cannot share them, nor those of their inputs. */
static relation *copy_deeply(const relation *original)
{
    arena *scratch = arena_new();
    buffer packed = {0};
    error err;
    pack_relation_with_secret(&packed, original);
    relation *unpacked = unpack_relation(message_parse(buffer_slice(&packed), scratch, &err), &err);
    ASSERT(unpacked);
    arena_destroy(&scratch);
    buffer_free(&packed);
    return unpacked;
}

static void work(zsock_t *pipe, void *context)
{
    const assignment *given = context;
    const worker_task task = given->task;
    relation *subject = copy_deeply(given->subject);
    buffer packed = {0};
    pack_catalog_with_secrets(&packed, given->relations, 0);
    connector *self =
        connector_new(given->host, given->options, pipe, buffer_slice(&packed), subject);
    zsock_signal(pipe, 0);

    packed.size = 0;
    perform(self, task, subject, &packed);
    connector_destroy(&self);
    relation_release(&subject);
    zmq_send(zsock_resolve(pipe), packed.data, packed.size, 0);
    buffer_free(&packed);
}

worker *worker_start(const platform *host, const replicator_options *options, worker_task task,
                     const catalog *relations, const relation *subject, error *err)
{
    zactor_t *thread = actor_start(work, &(assignment){host, options, task, relations, subject});
    if (!thread) {
        error_fill(err, SQLSTATE_LIMIT, "the replication agent cannot start another thread");
        return NULL;
    }
    worker *self = NEW(worker);
    *self = (worker){.network = host->net, .thread = thread, .version = relations->version};
    net_zmq_watch(host->net, thread);
    return self;
}

void worker_destroy(worker **self)
{
    worker *it = *self;
    if (!it)
        return;
    net_zmq_unwatch(it->network, it->thread);
    actor_end(&it->thread);
    free(it);
    *self = NULL;
}

static bool send_order(worker *self, slice order)
{
    return zmq_send(zsock_resolve(self->thread), order.data, order.size, ZMQ_DONTWAIT) >= 0;
}

void worker_offer_catalog(worker *self, const catalog *relations)
{
    if (self->version == relations->version || self->is_stopping)
        return;
    buffer changes = {0};
    pack_catalog_with_secrets(&changes, relations, self->version);
    if (send_order(self, buffer_slice(&changes)))
        self->version = relations->version;
    buffer_free(&changes);
}

void worker_stop(worker *self)
{
    self->is_stopping = self->is_stopping || send_order(self, slice_of(ORDER_STOP));
}

bool worker_take_outcome(worker *self, buffer *outcome)
{
    zmq_msg_t message;
    zmq_msg_init(&message);
    const bool has_ended = zmq_msg_recv(&message, zsock_resolve(self->thread), ZMQ_DONTWAIT) >= 0;
    if (has_ended)
        buffer_append(outcome, zmq_msg_data(&message), zmq_msg_size(&message));
    zmq_msg_close(&message);
    return has_ended;
}
