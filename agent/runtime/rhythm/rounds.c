/* Works through an analysis's rounds: finds the intervals, computes them, and stores the results.
 * Nothing here is stored but through notes, so after a crash the same steps find the same work. */
#include "agent/runtime/commit.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/rhythm/interval_run.h"
#include "agent/runtime/rhythm/results.h"
#include "agent/runtime/rhythm/state.h"
#include "agent/runtime/table_scan.h"
#include "base/time_text.h"
#include "sql/plan/planner.h"

/* A slice also ends after so many pieces of work, for a clock that stands still. */
#define SLICE_US MILLISECOND_US
#define PIECES_PER_SLICE 256
/* A round's results are one commit, unless they are more than this. An import's are one while they
 * fit in memory, since a history takes a system time only once. */
#define INTERVALS_PER_COMMIT 256
#define BYTES_PER_COMMIT (4 << 20)
#define RETRY_US SECOND_US

typedef enum { STAGE_SURVEY, STAGE_FIND, STAGE_COMPUTE } round_stage;

struct round_work {
    round_stage stage;
    extent facts;    /* after the survey, its edges are all that the view is to cover */
    size_t surveyed; /* inputs */
    table_scan *scan;
    schema period_fields;

    int64_t next_unsearched;
    span_set dirty;

    interval_run *run; /* of the first dirty interval */
    interval_result result;
    int64_t retry_at_us;
    VECTOR(interval_result) results; /* by rising number */
    arena *memory;                   /* until the results are stored */
    arena *scratch;
};

static round_work *round_work_new(const analysis *owner)
{
    const analysis_round *round = owner->rounds.items;
    round_work *self = NEW(round_work);
    self->memory = arena_new();
    self->scratch = arena_new();
    self->next_unsearched = INT64_MIN;
    if (!round->is_first) {
        self->surveyed = owner->inputs.count;
        self->facts.open_versions = MAX(owner->open_versions + round->facts.open_versions, 0);
        span_set_add_all(&self->facts.edges, &round->facts.edges);
    }
    return self;
}

void round_work_destroy(round_work **self)
{
    round_work *it = *self;
    if (!it)
        return;
    if (it->scan)
        table_scan_destroy(&it->scan);
    interval_run_destroy(&it->run);
    VECTOR_FREE(it->facts.edges);
    VECTOR_FREE(it->dirty);
    VECTOR_FREE(it->results);
    arena_destroy(&it->memory);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

uint64_t round_work_pending(const round_work *self)
{
    return self ? span_set_size(&self->dirty) + self->results.count : 0;
}

size_t round_work_bytes(const round_work *self)
{
    return self ? arena_bytes(self->memory) + arena_bytes(self->scratch) : 0;
}

/* Hides the revisions that wait in later rounds, unless history_retention has let go of what they
 * ended. Those rounds then set right whatever this one gets wrong. */
static void read_as_heard(const analysis *self, size_t input, version_bounds *bounds)
{
    const history *held = self->inputs.items[input]->history;
    const int64_t as_of_us = self->read_as_of_us[input];
    if (history_system_time(held) > as_of_us && history_horizon(held) <= as_of_us) {
        bounds->is_latest = false;
        bounds->system = period_at(as_of_us);
    }
}

static void choose_intervals(const analysis *self, round_work *work)
{
    span_set_add_all(&work->facts.edges, &self->covered);
    extent_complete(&work->facts, &self->definition->options.rhythm, &self->marks,
                    self->present_us);
    span_set_add_all(&work->dirty, &work->facts.edges);
    VECTOR_EACH (each, self->covered)
        span_set_remove(&work->dirty, *each);
    work->stage = STAGE_FIND;
}

/* Looks at some of the versions that were there before the view. */
static void survey(analysis *self, round_work *work)
{
    while (work->surveyed < self->inputs.count && !self->inputs.items[work->surveyed]->history)
        work->surveyed++;
    if (work->surveyed == self->inputs.count) {
        choose_intervals(self, work);
        return;
    }
    error err;
    bool ok = true;
    if (!work->scan) {
        version_bounds bounds = {.valid = PERIOD_ALL, .is_latest = true};
        read_as_heard(self, work->surveyed, &bounds);
        work->scan = table_scan_new(self->inputs.items[work->surveyed]);
        ok = table_scan_bound(work->scan, bounds, &err);
    }
    /* A history's scan borrows its schema. */
    if (!work->period_fields.count)
        work->period_fields = extent_fields(work->memory);
    batch *versions;
    if (!ok || !table_scan_next(work->scan, &work->period_fields, work->scratch, &versions, &err)) {
        partition_stop(self->home, &err);
    } else if (versions) {
        extent_add(&work->facts, &self->definition->options.rhythm, &self->marks, versions);
    } else {
        table_scan_destroy(&work->scan);
        work->surveyed++;
    }
    arena_reset(work->scratch);
}

/* Looks for touched intervals among some of those that the view had before this round. */
static void find_touched(analysis *self, round_work *work)
{
    const analysis_round *round = self->rounds.items;
    const size_t at = span_set_find(&self->covered, work->next_unsearched);
    if (at < self->covered.count && round->events > 0) {
        const span next = self->covered.items[at];
        work->next_unsearched =
            reach_find(self->reads, (span){MAX(next.from, work->next_unsearched), next.to},
                       round->touched, &work->dirty);
        return;
    }
    VECTOR_EACH (each, self->done)
        span_set_remove(&work->dirty, *each);
    work->stage = STAGE_COMPUTE;
}

static const char *describe_interval(period valid, arena *memory)
{
    buffer text = {0};
    datetime_format(TYPE_TIMESTAMPTZ, valid.from_us, false, &text);
    buffer_append_string(&text, " to ");
    datetime_format(TYPE_TIMESTAMPTZ, valid.to_us, false, &text);
    const char *described = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    return described;
}

static void write_results(analysis *self, round_work *work)
{
    span_set done = {0}, failed = {0};
    const char *trouble = NULL;
    VECTOR_EACH (result, work->results) {
        const span one = {result->number, result->number + 1};
        span_set_add(&done, one);
        if (!result->trouble)
            continue;
        span_set_add(&failed, one);
        trouble = result->trouble;
        const period valid = rhythm_interval(&self->marks, result->number);
        commit_reject(self->home, self->output, trouble,
                      slice_of(describe_interval(valid, work->memory)));
    }
    if (self->rounds.items[0].import_us != NO_IMPORT)
        note_system_time(self->home, self->rounds.items[0].import_us);
    const interval_result *next = work->results.items;
    VECTOR_EACH (each, done) {
        results_write(self->home, self->output, &self->marks, next,
                      (size_t)(each->to - each->from));
        next += each->to - each->from;
    }
    analysis_note_progress(self, &done, &failed, trouble);
    VECTOR_FREE(done);
    VECTOR_FREE(failed);
}

static void store_results(analysis *self, round_work *work)
{
    commit_begin(self->home, 0);
    if (work->results.count > 0)
        write_results(self, work);
    if (work->dirty.count == 0)
        analysis_note_end(self, &work->facts.edges, work->facts.open_versions);
    commit_end(self->home);
    work->results.count = 0;
    arena_reset(work->memory);
}

static bool is_time_to_store(const analysis *self, const round_work *work)
{
    const size_t bytes = arena_bytes(work->memory);
    error ignored;
    if (work->dirty.count == 0 || work->results.count == 0)
        return work->dirty.count == 0;
    if (self->rounds.items[0].import_us != NO_IMPORT)
        return !memory_fits_query(self->home, 2 * bytes, &ignored);
    return work->results.count >= INTERVALS_PER_COMMIT || bytes >= BYTES_PER_COMMIT;
}

static query_status start_interval(analysis *self, round_work *work, const peers *cluster,
                                   error *err)
{
    work->result = (interval_result){.number = work->dirty.items[0].from};
    const period valid = rhythm_interval(&self->marks, work->result.number);
    if (period_is_empty(valid))
        return QUERY_DONE;
    plan *source = plan_view_interval(self->definition, valid, work->scratch, err);
    reach_learn(self->reads, work->result.number, source);
    if (!source)
        return QUERY_FAILED;
    VECTOR_EACH (read, source->inputs) {
        for (size_t input = 0; read->relation->timeline_of && input < self->inputs.count; input++)
            if (self->inputs.items[input]->definition->id == read->relation->id)
                read_as_heard(self, input, &read->versions);
        if (read->relation->timeline_of && !read->versions.is_latest && read->mode == INPUT_ROWS)
            read->mode = INPUT_VERSIONS;
    }
    work->run = interval_run_new(self->home, cluster, self->definition, source, err);
    return work->run ? QUERY_READY : QUERY_FAILED;
}

/* Whether the fault is with another agent, and not with the query or its facts. */
static bool will_pass(const error *failure)
{
    return error_is(failure, SQLSTATE_UNAVAILABLE) || error_is(failure, SQLSTATE_CONNECTION) ||
           error_is(failure, SQLSTATE_SERIALIZATION) || error_is(failure, SQLSTATE_GAP);
}

static int64_t compute(analysis *self, round_work *work, const peers *cluster)
{
    const int64_t now_us = clock_steady_us(self->home->host->clock);
    if (now_us < work->retry_at_us)
        return work->retry_at_us;
    error err;
    const query_status status =
        work->run ? interval_run_step(work->run, &work->result.rows, work->memory, &err)
                  : start_interval(self, work, cluster, &err);
    if (status == QUERY_READY || status == QUERY_WAITING)
        return status == QUERY_READY ? DEADLINE_NOW : interval_run_deadline(work->run);
    interval_run_destroy(&work->run);
    arena_reset(work->scratch);

    const int64_t number = work->result.number;
    if (status == QUERY_FAILED && error_is(&err, SQLSTATE_DAMAGED))
        partition_stop(self->home, &err);
    if (status == QUERY_FAILED && will_pass(&err))
        return work->retry_at_us = now_us + RETRY_US;
    /* It is left empty, as its last answer is no longer true. */
    if (status == QUERY_FAILED) {
        error_prepend(&err, "the interval from %s failed",
                      describe_interval(rhythm_interval(&self->marks, number), work->memory));
        work->result = (interval_result){number, {0}, arena_strdup(work->memory, err.message)};
    }
    VECTOR_PUSH(work->results, work->result);
    span_set_remove(&work->dirty, (span){number, number + 1});
    return DEADLINE_NOW;
}

/* Whether an analysis that this one reads, at any remove, has yet to pass on that commit. */
static bool awaits_others(const analysis *self, uint64_t cause)
{
    VECTOR_EACH (input, self->inputs) {
        const analysis *writer = partition_analysis(self->home, (*input)->definition->timeline_of);
        if (!writer || writer->has_failed)
            continue;
        VECTOR_EACH (round, writer->rounds)
            if (round->cause <= cause)
                return true;
        if (awaits_others(writer, cause))
            return true;
    }
    return false;
}

/* The deadline at which the clock starts an interval that open-ended facts reach into. */
static int64_t next_beat(const analysis *self)
{
    clock_source *clock = self->home->host->clock;
    if (self->open_versions == 0)
        return DEADLINE_NEVER;
    const int64_t present =
        ruler_number(&self->marks, MAX(clock_wall_us(clock), self->home->commit_time_us));
    return span_set_overlaps(&self->covered, (span){present, present + 1})
               ? clock_deadline_at(clock, ruler_mark(&self->marks, present + 1))
               : DEADLINE_NOW;
}

static int64_t begin_round(analysis *self)
{
    if (self->rounds.count > 0 && awaits_others(self, self->rounds.items[0].cause))
        return DEADLINE_NEVER; /* their commits bring a step */
    const int64_t deadline_us = self->rounds.count > 0 ? DEADLINE_NOW : next_beat(self);
    if (deadline_us == DEADLINE_NOW) {
        commit_begin(self->home, 0);
        analysis_note_begin(self);
        commit_end(self->home);
    }
    return deadline_us;
}

/* Does one piece of work. Returns a deadline. */
static int64_t advance(analysis *self, const peers *cluster)
{
    if (self->has_failed || self->home->has_stopped)
        return DEADLINE_NEVER;
    if (!self->is_running)
        return begin_round(self);
    if (!self->work)
        self->work = round_work_new(self);
    round_work *work = self->work;
    if (work->stage == STAGE_SURVEY)
        survey(self, work);
    else if (work->stage == STAGE_FIND)
        find_touched(self, work);
    else if (!work->run && is_time_to_store(self, work))
        store_results(self, work);
    else
        return compute(self, work, cluster);
    if (!self->is_running)
        round_work_destroy(&self->work);
    return DEADLINE_NOW;
}

int64_t analyses_step(partition *home, const peers *cluster)
{
    if (home->analyses.count == 0)
        return DEADLINE_NEVER;
    clock_source *clock = home->host->clock;
    const int64_t end_us = clock_steady_us(clock) + SLICE_US;
    int64_t deadline_us = DEADLINE_NOW;
    for (int pieces = 0; deadline_us == DEADLINE_NOW && pieces < PIECES_PER_SLICE &&
                         clock_steady_us(clock) <= end_us;
         pieces++) {
        deadline_us = DEADLINE_NEVER;
        VECTOR_EACH (each, home->analyses) {
            const int64_t own_us = advance(*each, cluster);
            deadline_us = MIN(deadline_us, own_us);
        }
    }
    return deadline_us;
}

void analyses_halt(partition *home)
{
    VECTOR_EACH (each, home->analyses)
        round_work_destroy(&(*each)->work);
}
