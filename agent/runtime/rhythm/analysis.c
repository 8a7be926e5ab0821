/* An analysis's place in the partition, and what it hears. */
#include "agent/runtime/rhythm/state.h"
#include "agent/runtime/rhythm/touches.h"
#include "sql/plan/planner.h"

/* Imports that come beyond this many waiting rounds share the last, and give it their time. */
#define MAX_ROUNDS 1024

static bool plan_reads(const plan *source, uint64_t id)
{
    VECTOR_EACH (input, source->inputs)
        if (input->relation->id == id)
            return true;
    return false;
}

static int64_t last_revision_us(const topic *source)
{
    return source->history ? history_system_time(source->history) : TIME_MIN;
}

analysis *analysis_new(partition *home, topic *output)
{
    analysis *self = NEW(analysis);
    self->home = home;
    self->output = output;
    const relation *view = self->definition = relation_retain(output->definition);
    arena *memory = arena_new();
    const plan *sample = plan_view(view, memory, &self->failure);
    self->has_failed =
        !sample || !rhythm_ruler(&view->options.rhythm, &self->marks, &self->failure);
    self->reads_periods = plan_view_reads_periods(view, memory);

    uint64_t *ids = ARENA_ARRAY(memory, uint64_t, view->inputs.count);
    self->read_as_of_us = memory_zeroed(sizeof *self->read_as_of_us * view->inputs.count);
    VECTOR_EACH (input, view->inputs) {
        if (self->has_failed || !plan_reads(sample, (*input)->id))
            continue;
        topic *source = partition_topic(home, (*input)->id);
        ids[self->inputs.count] = (*input)->id;
        self->read_as_of_us[self->inputs.count] = last_revision_us(source);
        VECTOR_PUSH(self->inputs, source);
    }
    self->reads = reach_new(view, self->marks, ids, self->inputs.count);
    analysis_add_round(self, home->commit, NO_IMPORT)->is_first = true;
    arena_destroy(&memory);
    return self;
}

void analysis_destroy(analysis **self)
{
    analysis *it = *self;
    round_work_destroy(&it->work);
    while (it->rounds.count > 0)
        analysis_drop_round(it);
    reach_destroy(&it->reads);
    VECTOR_FREE(it->rounds);
    VECTOR_FREE(it->inputs);
    VECTOR_FREE(it->covered);
    VECTOR_FREE(it->done);
    VECTOR_FREE(it->failed);
    relation_release(&it->definition);
    free(it->read_as_of_us);
    free(it);
    *self = NULL;
}

analysis *partition_analysis(const partition *home, uint64_t id)
{
    VECTOR_EACH (each, home->analyses)
        if ((*each)->definition->id == id)
            return *each;
    return NULL;
}

void analyses_drop(partition *home)
{
    for (size_t at = home->analyses.count; at-- > 0;) {
        if (!catalog_find_id(home->catalog, home->analyses.items[at]->definition->id)) {
            analysis_destroy(&home->analyses.items[at]);
            VECTOR_REMOVE(home->analyses, at);
        }
    }
}

void analyses_add(partition *home)
{
    VECTOR_EACH (each, home->topics) {
        const relation *definition = (*each)->definition;
        (*each)->listeners.count = 0;
        if ((*each)->owned && definition->query && relation_has_rhythm(definition) &&
            !partition_analysis(home, definition->id))
            VECTOR_PUSH(home->analyses, analysis_new(home, *each));
    }
    VECTOR_EACH (each, home->analyses)
        VECTOR_EACH (input, (*each)->inputs)
            VECTOR_PUSH((*input)->listeners, *each);
}

analysis_round *analysis_add_round(analysis *self, uint64_t cause, int64_t import_us)
{
    const size_t count = self->inputs.count + 1;
    const analysis_round added = {.cause = cause,
                                  .import_us = import_us,
                                  .inputs = memory_zeroed(sizeof(round_input) * count),
                                  .touched = memory_zeroed(sizeof(span_set) * count)};
    VECTOR_PUSH(self->rounds, added);
    return &self->rounds.items[self->rounds.count - 1];
}

void analysis_drop_round(analysis *self)
{
    analysis_round *first = self->rounds.items;
    for (size_t input = 0; input < self->inputs.count; input++)
        VECTOR_FREE(first->touched[input]);
    VECTOR_FREE(first->facts.edges);
    free(first->touched);
    free(first->inputs);
    VECTOR_REMOVE(self->rounds, 0);
}

static analysis_round *round_for(analysis *self, size_t input, uint64_t cause, int64_t import_us)
{
    const topic *source = self->inputs.items[input];
    /* An analysis between an import and this one reports it late, after the next has been heard. */
    for (size_t at = self->rounds.count; at-- > self->is_running;) {
        analysis_round *waiting = &self->rounds.items[at];
        const bool is_last = at + 1 == self->rounds.count;
        if (waiting->import_us == import_us && (is_last || import_us != NO_IMPORT))
            return waiting;
        if (!source->history && waiting->commit == self->home->commit)
            return waiting;
        if (waiting->inputs[input].first_seq)
            break;
    }
    if (self->rounds.count < MAX_ROUNDS)
        return analysis_add_round(self, cause, import_us);
    self->rounds.items[MAX_ROUNDS - 1].import_us = import_us;
    return &self->rounds.items[MAX_ROUNDS - 1];
}

static void hear(analysis *self, size_t input, const batch *rows)
{
    partition *home = self->home;
    const topic *source = self->inputs.items[input];
    const analysis *writer = partition_analysis(home, source->definition->timeline_of);
    const bool is_import = source->history && source->system_time_us < home->commit_time_us;
    analysis_round *round = round_for(
        self, input, writer && writer->is_running ? writer->rounds.items[0].cause : home->commit,
        is_import ? source->system_time_us : NO_IMPORT);
    round->commit = home->commit;
    round->events += batch_count_events(rows);
    if (!round->inputs[input].first_seq)
        round->inputs[input].first_seq = MAX(rows->header.seq, 1);
    if (!source->history) {
        span_set_add(&round->touched[input], (span){TIME_MIN, TIME_MAX});
        return;
    }
    round->inputs[input].system_time_us = source->system_time_us;
    touches_add(&round->touched[input], rows, self->reads_periods, home->scratch);
    extent_add(&round->facts, &self->definition->options.rhythm, &self->marks, rows);
}

void analyses_hear(const topic *source, const batch *rows)
{
    VECTOR_EACH (each, source->listeners)
        for (size_t input = 0; input < (*each)->inputs.count; input++)
            if ((*each)->inputs.items[input] == source && rows->rows > 0)
                hear(*each, input, rows);
}

bool analysis_has_reached(const analysis *self, uint64_t topic_id, uint64_t seq)
{
    if (self->rounds.count > 0 && self->rounds.items[0].is_first)
        return false;
    for (size_t input = 0; input < self->inputs.count; input++) {
        const topic *source = self->inputs.items[input];
        if (source->definition->id != topic_id)
            continue;
        VECTOR_EACH (round, self->rounds)
            if (round->inputs[input].first_seq && round->inputs[input].first_seq < seq)
                return false;
        return source->head.seq >= seq;
    }
    return true;
}

analysis_stats analysis_statistics(const analysis *self)
{
    const span_set *covered = &self->covered;
    analysis_stats counts = {.name = self->output->definition->name,
                             .failure = self->has_failed ? &self->failure : NULL,
                             .pending_intervals = round_work_pending(self->work),
                             .computed_intervals = self->computed,
                             .failed_intervals = span_set_size(&self->failed),
                             .trouble = self->failed.count ? self->trouble : NULL,
                             .state_bytes =
                                 reach_bytes(self->reads) + round_work_bytes(self->work)};
    VECTOR_EACH (round, self->rounds)
        counts.lag_events += round->events;
    for (size_t at = 1; at < covered->count; at++)
        counts.skipped_intervals += (uint64_t)(covered->items[at].from - covered->items[at - 1].to);
    return counts;
}
