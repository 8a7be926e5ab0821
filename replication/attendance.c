/* A running connector's standing with its agent: reports, FLUSH tickets, and retries. */
#include "replication/connector_state.h"

#define CONNECT_US (2 * SECOND_US)
#define ASK_AGAIN_US (50 * MILLISECOND_US)
#define FIRST_PAUSE_US (100 * MILLISECOND_US)
#define MAX_PAUSE_US (5 * SECOND_US)
/* A run that has worked for this long starts the pauses afresh. */
#define STEADY_US SECOND_US

static void say(const connector *self, const char *what, const char *detail)
{
    const relation *definition = connector_definition(self);
    platform_report(&self->host, self->options->name, "%s \"%s\" %s%s",
                    relation_kind_name(definition->kind), definition->name, what, detail);
}

static void on_reply(void *context, const reply *answer)
{
    connector *self = context;
    attendance *it = &self->attending;
    const int64_t now_us = clock_steady_us(self->host.clock);
    it->is_asking = false;
    if (answer->failure && error_is(answer->failure, SQLSTATE_WRONG_STATE)) {
        if (!it->was_refused)
            say(self, "waits: ", answer->failure->message);
        self->is_restarting |= it->is_admitted;
        it->is_admitted = false;
        it->was_refused = true;
    }
    if (answer->failure) {
        it->ask_at_us = now_us + ASK_AGAIN_US;
        return;
    }
    error ignored; /* a reply that makes no sense has no ticket */
    map_reader fields = map_read(answer->map, NULL, &ignored);
    const uint64_t ticket = map_uint(&fields, "ticket");
    if (ticket != it->asked) {
        it->asked = ticket;
        it->asked_version = map_uint(&fields, "version");
        self->news_at_us = now_us;
    }
    it->is_admitted = true;
    it->was_refused = false;
}

static void ask(connector *self)
{
    static const char *const states[] = {[CONNECTOR_STARTING] = "starting",
                                         [CONNECTOR_COPYING] = "copying",
                                         [CONNECTOR_RUNNING] = "running"};
    attendance *it = &self->attending;
    buffer question = {0};
    map_writer fields = request_begin(&question, "attend");
    pack_uint(map_key(&fields, "connector_id"), self->id);
    pack_string(map_key(&fields, "replicator"), self->options->name);
    pack_bool(map_key(&fields, "wait"), it->is_admitted);
    pack_string(map_key(&fields, "state"), it->is_retrying ? "retrying" : states[it->state]);
    pack_int(map_key(&fields, "lag"), it->lag);
    pack_string(map_key(&fields, "trouble"), it->trouble);
    pack_uint(map_key(&fields, "ticket"), it->asked);
    pack_uint(map_key(&fields, "answered"), it->answered);
    pack_uint(map_key(&fields, "failed"), it->failed);
    channel_cancel(it->link, self);
    channel_call(it->link, buffer_slice(&question), (call_timeouts){CONNECT_US, 0}, on_reply, self);
    buffer_free(&question);
    it->is_asking = true;
    it->has_news = false;
}

int64_t attendance_step(connector *self)
{
    attendance *it = &self->attending;
    if (!it->link)
        return DEADLINE_NEVER;
    const int64_t deadline_us = channel_step(it->link);
    if (it->is_asking && !it->has_news)
        return deadline_us;
    if (clock_steady_us(self->host.clock) < it->ask_at_us)
        return MIN(deadline_us, it->ask_at_us);
    ask(self);
    return DEADLINE_NOW;
}

static void set_trouble(attendance *it, const char *trouble)
{
    if (strncmp(it->trouble, trouble, sizeof it->trouble - 1) == 0)
        return;
    error whole_characters;
    error_fill(&whole_characters, SQLSTATE_DATA, "%s", trouble);
    memcpy(it->trouble, whole_characters.message, sizeof it->trouble);
    it->has_news = true;
}

void connector_report(connector *self, connector_state state, int64_t lag, const char *trouble)
{
    attendance *it = &self->attending;
    /* The last error stays in view until an attempt gets somewhere. */
    if (it->is_retrying && state == CONNECTOR_STARTING)
        return;
    it->has_news |= it->is_retrying || it->state != state;
    if (it->is_retrying)
        say(self, "works again", "");
    it->is_retrying = false;
    it->state = state;
    it->lag = lag;
    set_trouble(it, trouble ? trouble : "");
}

uint64_t attendance_open_ticket(const connector *self)
{
    const attendance *it = &self->attending;
    /* A source must know all the mirrors that FLUSH knows. */
    const bool is_source = connector_definition(self)->kind == RELATION_SOURCE;
    const uint64_t version = (is_source ? self->known : self->newest)->version;
    return it->asked != it->answered && version >= it->asked_version ? it->asked : 0;
}

uint64_t connector_take_flush(connector *self)
{
    const uint64_t ticket = attendance_open_ticket(self);
    if (!ticket || ticket == self->attending.taken)
        return 0;
    self->attending.taken = ticket;
    return ticket;
}

void connector_answer_flush(connector *self, uint64_t ticket)
{
    if (!ticket || ticket == self->attending.answered)
        return;
    self->attending.answered = ticket;
    self->attending.has_news = true;
}

/* Ends early for whatever may make the next attempt succeed, or waits for its outcome. */
static void pause_for(connector *self, int64_t pause_us)
{
    const attendance *it = &self->attending;
    const int64_t began_us = clock_steady_us(self->host.clock);
    error stopped;
    for (int64_t end_us = began_us + pause_us;;) {
        const uint64_t ticket = attendance_open_ticket(self);
        if (connector_update(self) || (ticket && ticket != it->failed))
            end_us = MIN(end_us, began_us + FIRST_PAUSE_US);
        if (clock_steady_us(self->host.clock) >= end_us ||
            !connector_wait(self, NULL, 0, end_us, &stopped))
            return;
    }
}

static void note_failure(connector *self, const error *cause)
{
    attendance *it = &self->attending;
    if (!it->is_retrying || strcmp(it->trouble, cause->message) != 0)
        say(self, "will try again: ", cause->message);
    set_trouble(it, cause->message);
    it->is_retrying = it->has_news = true;
    it->lag = -1;
}

static bool check_not_held(const connector *self, error *err)
{
    const relation *definition = connector_definition(self);
    return !definition->outside.is_held ||
           error_set(err, SQLSTATE_WRONG_STATE,
                     "it was restored from a backup, and the original may still use its target; "
                     "ALTER %s %s CONNECTION '...' starts it",
                     definition->kind == RELATION_SOURCE ? "SOURCE" : "SINK", definition->name);
}

bool connector_keep_running(connector *self, const connector_kind *kind)
{
    attendance *it = &self->attending;
    int64_t pause_us = 0;
    uint64_t let_down = 0; /* the ticket that was open when the last failed attempt began */
    it->lag = -1;
    while (!self->is_stopping) {
        error err;
        self->is_restarting = false;
        connector_update(self);
        if (!it->is_admitted) {
            connector_wait(self, NULL, 0, DEADLINE_NEVER, &err);
            continue;
        }
        const uint64_t ticket = attendance_open_ticket(self);
        const int64_t began_us = clock_steady_us(self->host.clock);
        it->taken = 0;
        connector_report(self, CONNECTOR_STARTING, -1, NULL);
        if ((check_not_held(self, &err) && kind->run(self, &err)) || self->is_stopping ||
            self->is_restarting)
            continue;

        if (!it->is_retrying && clock_steady_us(self->host.clock) - began_us >= STEADY_US)
            pause_us = 0;
        note_failure(self, &err);
        /* FLUSH fails only when two attempts that began after it have, so neither an old error nor
         * one that the next attempt cures can fail it. */
        it->failed = let_down;
        let_down = ticket;
        pause_us = MIN(MAX(2 * pause_us, FIRST_PAUSE_US), MAX_PAUSE_US);
        pause_for(self, pause_us);
    }
    return true;
}
