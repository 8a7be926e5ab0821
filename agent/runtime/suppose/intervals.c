/* A RHYTHM view under a supposition. It has the intervals that it would have had, and those are
 * computed again that are new or that read what has changed. */
#include "agent/runtime/edits.h"
#include "agent/runtime/suppose/steps.h"

static step_stage choose_interval;

static bool store_rows(step_work *self, const batch *rows, error *err)
{
    arena *memory = self->scratch;
    const batch *edits = edits_during(self->target->timeline, rows, self->interval, memory);
    edit_result ignored;
    overlay_begin(self->target);
    const bool ok =
        history_edit(self->target->versions, edits, (edit_rules){.on_conflict = CONFLICT_FAIL},
                     TIME_MAX, memory, &ignored, err);
    overlay_commit(self->target);
    return ok;
}

static query_status compute_interval(step_work *self, error *err)
{
    const query_status status = step_collect(self, &self->step->target->schema, err);
    VECTOR_EACH (rows, self->rows)
        if (!store_rows(self, *rows, err))
            return QUERY_FAILED;
    self->rows.count = 0;
    return status == QUERY_DONE ? step_then(self, true, choose_interval) : status;
}

static bool reads_changes(const situation *within, const plan *rows)
{
    VECTOR_EACH (input, rows->inputs) {
        const overlay *cover = situation_find(within, supposed_table_id(input->relation));
        const period valid = input->relation->timeline_of ? input->versions.valid : PERIOD_ALL;
        if (cover &&
            (cover->rows || span_set_overlaps(&cover->changed, (span){valid.from_us, valid.to_us})))
            return true;
    }
    return false;
}

static query_status choose_interval(step_work *self, error *err)
{
    span_set *left = &self->supposed.edges;
    if (left->count == 0)
        return QUERY_DONE;
    const span next = {left->items[0].from, left->items[0].from + 1};
    span_set_remove(left, next);
    self->rows = (batch_list){0};
    arena_reset(self->memory);
    self->interval = rhythm_interval(&self->marks, next.from);
    if (period_is_empty(self->interval))
        return QUERY_READY;
    const plan *rows = plan_view_supposed(self->step->target, self->interval, self->within->time_us,
                                          self->memory, err);
    if (!rows)
        return QUERY_FAILED;
    if (span_set_overlaps(&self->stored.edges, next) && !reads_changes(self->within, rows))
        return QUERY_READY;
    span_set_add(&self->target->changed, (span){self->interval.from_us, self->interval.to_us});
    self->running = situation_query(self->within, rows, err);
    return step_then(self, self->running, compute_interval);
}

static query_status end_survey(step_work *self)
{
    const rhythm *beat = &self->step->target->options.rhythm;
    extent_complete(&self->stored, beat, &self->marks, self->within->time_us);
    span_set_add_all(&self->supposed.edges, &self->stored.edges);
    extent_complete(&self->supposed, beat, &self->marks, self->within->time_us);
    /* In a situation from before the view was made, every interval is new. */
    if (!self->has_results)
        self->stored.edges.count = 0;
    return step_then(self, true, choose_interval);
}

/* Each input has two turns, for what is stored and for its overlay. Then comes the view itself,
 * which keeps the intervals of facts that are gone. */
static query_status survey(step_work *self, error *err)
{
    const relation *view = self->step->target;
    const size_t input = self->surveyed / 2;
    const read_layers layer = self->surveyed % 2 ? READ_OVERLAY : READ_STORED;
    if (input > view->inputs.count)
        return end_survey(self);
    const relation *read =
        input < view->inputs.count ? view->inputs.items[input] : self->target->timeline;
    if (read->timeline_of && !self->scan) {
        const schema fields = extent_fields(self->memory);
        const plan_input wanted = {read, INPUT_VERSIONS, fields, .versions = {.valid = PERIOD_ALL}};
        self->scan = situation_scan_new(self->within, &wanted, layer, err);
        return self->scan ? QUERY_READY : QUERY_FAILED;
    }
    const batch *versions;
    const query_status status = self->scan ? step_scan(self, &versions, err) : QUERY_DONE;
    if (status == QUERY_READY) {
        extent_add(layer == READ_STORED ? &self->stored : &self->supposed, &view->options.rhythm,
                   &self->marks, versions);
        self->has_results |= input == view->inputs.count && versions->rows > 0;
    }
    self->surveyed += status == QUERY_DONE;
    return status == QUERY_DONE ? QUERY_READY : status;
}

query_status step_rhythm(step_work *self, error *err)
{
    const relation *view = self->step->target;
    self->target = situation_cover(self->within, view, true);
    return step_then(self, rhythm_ruler(&view->options.rhythm, &self->marks, err), survey);
}
