/* Runs DDL, and answers it once the store and the agents have the change. */
#include "broker/broker_state.h"
#include "broker/placement.h"
#include "sql/ddl.h"
#include "sql/parse/parser.h"
#include "topics/directory.h"

/* An agent that keeps joining but cannot store the catalog must not hold DDL up for good. */
#define DDL_WAIT_US (10 * SECOND_US)
#define MAX_WAITING_DDL 1024

static const statement *read_ddl(broker *self, map_reader *request, arena *memory)
{
    const char *sql = map_string(request, "sql");
    if (request->failed)
        return NULL;
    slice text = slice_of(sql);
    if (text.size > (size_t)self->limits.max_statement_bytes) {
        error_fill(request->err, SQLSTATE_LIMIT,
                   "statement of %zu bytes is over max_statement_bytes (%zu)", text.size,
                   (size_t)self->limits.max_statement_bytes);
        return NULL;
    }
    const statement *parsed = sql_parse(text, (int)self->limits.max_nesting, memory, request->err);
    if (!parsed || parsed->kind == STATEMENT_DDL)
        return parsed;
    error_fill(request->err, SQLSTATE_PROTOCOL,
               "the broker runs only CREATE, ALTER and DROP; send this to an agent's port");
    return NULL;
}

/* Takes the notice. */
static waiting_ddl *await_agents(broker *self, buffer *notice, slice label)
{
    waiting_ddl done = {.notice = *notice,
                        .version = catalog_store_current(self->store)->version,
                        .give_up_us = broker_now_us(self) + DDL_WAIT_US};
    *notice = (buffer){0};
    buffer_append(&done.label, label.data, label.size);
    VECTOR_PUSH(self->waiting, done);
    return &self->waiting.items[self->waiting.count - 1];
}

/* Takes the catalog and the notice. The reply to a statement that changed nothing waits for the
 * agents too: it may repeat one whose reply was lost. */
static bool conclude(broker *self, const catalog *draft, catalog **next, buffer *notice,
                     slice label, error *err)
{
    review change = {.draft = *next, .agents = self->leases};
    const bool is_new = (*next)->version != draft->version;
    *next = NULL;
    if (is_new)
        failover_review_ddl(&change, draft->next_id);
    const bool has_placed_replicas = change.has_changed;
    change.has_changed = is_new;
    if (!broker_end_review(self, &change, err))
        return false;
    await_agents(self, notice, label)->has_placed_replicas = has_placed_replicas;
    return true;
}

/* As conclude(). */
static bool conclude_placement(broker *self, const open_ddl *ddl, const catalog *before,
                               catalog **next, buffer *notice, error *err)
{
    review change = {.draft = *next, .agents = self->leases};
    *next = NULL;
    const bool ok = placement_apply(&change, ddl->tree->ddl, notice, err);
    change.has_changed = ok;
    if (!broker_end_review(self, &change, err) || !ok)
        return false;
    for (size_t at = before->members.count; at-- > 0;)
        if (!catalog_find_member(catalog_store_current(self->store),
                                 before->members.items[at].name))
            joins_forget_agent(self, at);
    await_agents(self, notice, ddl->label)->is_placement = true;
    self->move_at_us = DEADLINE_NEVER;
    return true;
}

static ddl_progress run_ddl(broker *self, open_ddl *ddl, error *err)
{
    catalog *draft = catalog_store_draft(self->store), *next;
    buffer notice = {0};
    ddl_progress progress = open_ddl_apply(ddl, self->crew, draft, &next, &notice, err);
    if (progress == DDL_APPLIED &&
        !(ddl->tree->ddl->placement ? conclude_placement(self, ddl, draft, &next, &notice, err)
                                    : conclude(self, draft, &next, &notice, ddl->label, err)))
        progress = DDL_FAILED;
    buffer_free(&notice);
    catalog_destroy(&draft);
    return progress;
}

static bool check_room(const broker *self, error *err)
{
    return self->waiting.count + self->open.count < MAX_WAITING_DDL ||
           error_set(err, SQLSTATE_UNAVAILABLE,
                     "%d statements are waiting for agents already; try again", MAX_WAITING_DDL);
}

bool statements_take(broker *self, map_reader *request, slice label)
{
    if (!check_room(self, request->err))
        return false;
    open_ddl ddl = {.memory = arena_new()};
    ddl.label = (slice){arena_copy(ddl.memory, label.data, label.size), label.size};
    ddl.user_id = (uint64_t)map_int_or(request, "user", USER_CLUSTER);
    ddl.tree = read_ddl(self, request, ddl.memory);
    const ddl_progress progress = ddl.tree ? run_ddl(self, &ddl, request->err) : DDL_FAILED;
    if (progress == DDL_WAITS)
        VECTOR_PUSH(self->open, ddl);
    else
        open_ddl_free(&ddl, self->crew);
    return progress != DDL_FAILED;
}

bool statements_take_redefinition(broker *self, map_reader *request, slice label)
{
    error *err = request->err;
    const msgpack_object *packed = map_find(request->map, "relation");
    if (!packed)
        return error_set(err, SQLSTATE_PROTOCOL, "redefine needs the field \"relation\"");
    relation *changed = check_room(self, err) ? unpack_relation(packed, err) : NULL;
    if (!changed)
        return false;
    buffer notice = {0};
    catalog *draft = catalog_store_draft(self->store);
    catalog *next = ddl_redefine(changed, draft, &notice, err);
    const bool ok = next && conclude(self, draft, &next, &notice, label, err);
    buffer_free(&notice);
    catalog_destroy(&draft);
    relation_release(&changed);
    return ok;
}

int64_t statements_resume(broker *self)
{
    int64_t deadline_us = replicators_step(self->crew);
    for (size_t at = 0; at < self->open.count;) {
        open_ddl *ddl = &self->open.items[at];
        if (open_ddl_is_waiting(ddl)) {
            at++;
            continue;
        }
        error failure;
        const ddl_progress progress = run_ddl(self, ddl, &failure);
        deadline_us = DEADLINE_NOW;
        if (progress == DDL_FAILED)
            broker_send_error(self, ddl->label, &failure);
        if (progress != DDL_WAITS) {
            open_ddl_free(ddl, self->crew);
            VECTOR_REMOVE(self->open, at);
        }
    }
    return deadline_us;
}

static const partition_entry *find_filling(const broker *self, const waiting_ddl *done)
{
    return done->has_placed_replicas
               ? failover_find_filling(catalog_store_durable(self->store), self->leases)
               : NULL;
}

static void answer_ddl(broker *self, waiting_ddl *done, const presence *laggard)
{
    if (done->version > catalog_store_durable(self->store)->version) {
        const error *obstacle = catalog_store_obstacle(self->store);
        error unknown;
        error_fill(&unknown, SQLSTATE_OUTCOME_UNKNOWN,
                   "etcd has not confirmed the change, so check later whether it was made%s%s",
                   obstacle ? ": " : "", obstacle ? obstacle->message : "");
        broker_send_error(self, buffer_slice(&done->label), &unknown);
        return;
    }
    if (laggard) {
        const member *members = catalog_store_current(self->store)->members.items;
        buffer_printf(&done->notice, "%sagent \"%s\" has not taken the change yet",
                      done->notice.size ? "; " : "", members[laggard - self->agents.items].name);
    }
    const partition_entry *filling = find_filling(self, done);
    if (filling)
        buffer_printf(&done->notice,
                      "%spartition %s is still being copied; weir.partitions shows when its "
                      "replicas are in sync",
                      done->notice.size ? "; " : "", filling->name);
    map_writer reply = map_begin(&self->reply);
    pack_uint(map_key(&reply, "version"), done->version);
    if (done->notice.size)
        pack_text(map_key(&reply, "notice"), buffer_slice(&done->notice));
    broker_send_reply(self, buffer_slice(&done->label));
}

static void waiting_ddl_free(waiting_ddl *self)
{
    buffer_free(&self->label);
    buffer_free(&self->notice);
}

/* Versions and time limits both rise along the queue, so none can be ready before the first. */
int64_t statements_answer(broker *self)
{
    while (self->waiting.count) {
        waiting_ddl *first = &self->waiting.items[0];
        const presence *laggard = joins_find_laggard(self, first->version);
        const bool is_stored = first->version <= catalog_store_durable(self->store)->version;
        if ((laggard || !is_stored || find_filling(self, first)) &&
            broker_now_us(self) < first->give_up_us)
            return laggard ? MIN(laggard->up_until_us, first->give_up_us) : first->give_up_us;
        answer_ddl(self, first, laggard);
        if (first->is_placement)
            self->move_at_us = broker_now_us(self) + REVIEW_EVERY_US;
        waiting_ddl_free(first);
        VECTOR_REMOVE(self->waiting, 0);
    }
    return DEADLINE_NEVER;
}

void statements_dismiss(broker *self, const error *cause)
{
    VECTOR_EACH (done, self->waiting)
        answer_ddl(self, done, joins_find_laggard(self, done->version));
    VECTOR_EACH (ddl, self->open)
        broker_send_error(self, ddl->label, cause);
}

void statements_free(broker *self)
{
    VECTOR_EACH (done, self->waiting)
        waiting_ddl_free(done);
    VECTOR_EACH (ddl, self->open)
        open_ddl_free(ddl, self->crew);
    VECTOR_FREE(self->open);
    VECTOR_FREE(self->waiting);
}
