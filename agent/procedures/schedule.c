/* Decides which trigger runs next, and gathers their transactions into commits. */
#include "agent/procedures/state.h"
#include "agent/runtime/commit.h"
#include "agent/runtime/retention.h"
#include "agent/runtime/timeline.h"

/* Requests wait for a slice to end. */
#define SLICE_US (20 * MILLISECOND_US)
/* A commit waits so long for triggers to keep up with its events. */
#define MAX_KEEPING_UP_US SECOND_US
/* So that a trigger which has something to say of each event does not flood the agent's log. */
#define NOTICE_PERIOD_US (10 * MILLISECOND_US)
#define MAX_NOTICE_BURST 100

static void report_notice(void *context, const char *level, const error *notice)
{
    const trigger *speaker = context;
    const partition *home = speaker->intake->home;
    dataflows *self = home->flows;
    const int64_t now_us = clock_steady_us(home->host->clock);
    if (strcmp(level, "DEBUG") == 0 || now_us < self->next_notice_us)
        return;
    self->next_notice_us =
        MAX(self->next_notice_us, now_us - MAX_NOTICE_BURST * NOTICE_PERIOD_US) + NOTICE_PERIOD_US;
    platform_report(home->host, home->name, "trigger %s: %s: %s%s", trigger_name(speaker), level,
                    notice->message, now_us < self->next_notice_us ? " (more are left out)" : "");
}

/* Whether what is written to its source reaches it at once. */
static bool is_at_head(const trigger *self)
{
    const view *intake = self->intake;
    return topic_is_table(self->source)
               ? intake->started && !self->is_full
               : view_input_is_at(intake->inputs.items, self->source->head);
}

static bool wait_for(trigger *self, const trigger *other)
{
    if (other->can_run)
        error_fill(&self->obstacle, SQLSTATE_UNAVAILABLE, "trigger %s has to catch up",
                   trigger_name(other));
    else
        self->obstacle = other->obstacle;
    self->can_run = false;
    return true;
}

/* A part that others feed works off its own backlog without them, as they may be waiting for it. */
static bool needs_part(const trigger *subject, const trigger *other)
{
    return subject->node.nest && other->node.nest == subject->node.nest &&
           (!subject->node.is_fed_inside || !other->node.action);
}

/* A trigger does not run ahead of those that it leads to. Returns whether that stops it. */
static bool hold_back(const dataflows *self, trigger *subject)
{
    VECTOR_EACH (other, self->triggers)
        if (!(*other)->can_run && needs_part(subject, *other))
            return wait_for(subject, *other);
    VECTOR_EACH (next, subject->successors)
        if (!(*next)->can_run || !is_at_head(*next))
            return wait_for(subject, *next);
    return false;
}

static void hold_all_back(const dataflows *self)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t at = self->triggers.count; at-- > 0;)
            has_changed |=
                self->triggers.items[at]->can_run && hold_back(self, self->triggers.items[at]);
    }
}

static trigger *first_due(const dataflows *self)
{
    VECTOR_EACH (each, self->triggers)
        if ((*each)->can_run && inbox_is_due(&(*each)->waiting))
            return *each;
    return NULL;
}

static void start_wave(const dataflows *self)
{
    uint64_t oldest = UINT64_MAX;
    VECTOR_EACH (each, self->triggers)
        if ((*each)->can_run && inbox_has_item(&(*each)->waiting))
            oldest = MIN(oldest, inbox_wave(&(*each)->waiting));
    VECTOR_EACH (each, self->triggers) {
        inbox *waiting = &(*each)->waiting;
        if ((*each)->can_run && inbox_has_item(waiting) && inbox_wave(waiting) == oldest) {
            waiting->due = waiting->next_end;
            (*each)->has_news = true;
        }
    }
}

/* A part that others feed must take its source's rows in order. So if someone else has written to
 * that, those rows go first, in a transaction that starts there. */
static void choose_parts(dataflows *self, uint32_t nest)
{
    for (size_t at = self->triggers.count; at-- > 0;) {
        trigger *part = self->triggers.items[at];
        if (part->node.nest == nest && part->node.is_fed_inside && part->can_run &&
            inbox_has_item(&part->waiting)) {
            VECTOR_PUSH(self->entries, part);
            return;
        }
    }
    VECTOR_EACH (part, self->triggers)
        if ((*part)->node.nest == nest && inbox_is_due(&(*part)->waiting))
            VECTOR_PUSH(self->entries, *part);
}

/* Sets `entries`. False if there is nothing to do. */
static bool choose(dataflows *self)
{
    trigger *next = first_due(self);
    if (!next) {
        start_wave(self);
        next = first_due(self);
    }
    self->entries.count = 0;
    if (next && next->node.nest)
        choose_parts(self, next->node.nest);
    else if (next)
        VECTOR_PUSH(self->entries, next);
    return next != NULL;
}

static store_rules rules_from(const dataflows *self, int64_t started_us)
{
    return (store_rules){.now_us = self->home->commit_time_us,
                         .started_us = started_us,
                         .time_limit_us =
                             self->home->options.limits.procedure_timeout_ms * MILLISECOND_US};
}

static void run_in_place(dataflows *self, int64_t now_us)
{
    if (self->is_weak != self->entries.items[0]->node.is_weak) {
        journal_flush(self);
        self->is_weak = !self->is_weak;
    }
    const bool ok = firing_run(self, rules_from(self, now_us));
    journal_add(self, ok);
    if (!ok)
        firing_abort(self);
    else if (firing_commit(self))
        journal_flush(self);
}

static void start_running(dataflows *self)
{
    self->is_running = true;
    self->running.on_notice = report_notice;
}

static void stop_running(dataflows *self)
{
    journal_note_progress(self);
    commit_rest_triggers(self->home);
    interpreter_rest(&self->running);
    self->is_running = false;
}

/* In an open commit. Stops before a transaction that cannot be part of it. */
static void run_until(dataflows *self, int64_t until_us)
{
    partition *home = self->home;
    start_running(self);
    int64_t now_us = clock_steady_us(home->host->clock);
    while (!home->has_stopped && choose(self) && !firing_needs_snapshot(self)) {
        run_in_place(self, now_us);
        partition_pause(home);
        if ((now_us = clock_steady_us(home->host->clock)) >= until_us)
            break;
    }
    journal_flush(self);
    stop_running(self);
}

/* Its writes are logged, whatever its dataflow's recovery. */
static void run_within_transaction(dataflows *self)
{
    partition *home = self->home;
    transaction *own = transaction_new(home, NULL, SNAPSHOT_FOR_EACH, 0);
    transaction_start_statement(own, 1);
    store_rules rules = rules_from(self, clock_steady_us(home->host->clock));
    rules.within = own;
    start_running(self);
    const bool has_run = firing_run(self, rules);
    commit_begin(home, 0);
    if (has_run && transaction_apply(own, &self->failure))
        firing_commit(self);
    else
        firing_abort(self);
    store_forget(self->data);
    stop_running(self);
    commit_end(home);
    transaction_destroy(&own);
}

static void run_slice(dataflows *self)
{
    partition *home = self->home;
    const int64_t until_us = clock_steady_us(home->host->clock) + SLICE_US;
    do {
        if (firing_needs_snapshot(self)) {
            run_within_transaction(self);
        } else {
            timelines_now(home);
            commit_begin(home, 0);
            run_until(self, until_us);
            commit_end(home);
        }
        hold_all_back(self);
    } while (!home->has_stopped && clock_steady_us(home->host->clock) < until_us && choose(self));
}

void dataflows_step(dataflows *self)
{
    partition *home = self->home;
    if (self->triggers.count == 0 || home->has_stopped)
        return;
    VECTOR_EACH (each, self->triggers)
        (*each)->can_run = trigger_check(*each, &(*each)->obstacle);
    hold_all_back(self);
    if (choose(self))
        run_slice(self);
    if (journal_has_progress(self)) {
        commit_begin(home, 0);
        journal_note_progress(self);
        commit_end(home);
    }
    VECTOR_EACH (each, self->data->drafts)
        retention_trim_unlogged(home, (*each)->target);
}

void dataflows_keep_up(dataflows *self)
{
    partition *home = self->home;
    if (self->triggers.count == 0 || self->is_running || home->replaying)
        return;
    const int64_t now_us = clock_steady_us(home->host->clock);
    if (self->kept_up_in_commit != home->commit) {
        self->kept_up_in_commit = home->commit;
        self->keeps_up_until_us = now_us + MAX_KEEPING_UP_US;
    }
    /* One that needs a commit of its own would stop all others, so it waits for the next slice. */
    VECTOR_EACH (each, self->triggers)
        if ((*each)->can_run && (*each)->node.action->needs_snapshot && !(*each)->keeps_up)
            (*each)->can_run =
                error_set(&(*each)->obstacle, SQLSTATE_UNAVAILABLE, "it waits for its turn");
    hold_all_back(self);
    if (now_us < self->keeps_up_until_us)
        run_until(self, self->keeps_up_until_us);
}

bool dataflows_are_running(const dataflows *self)
{
    return self->is_running;
}
