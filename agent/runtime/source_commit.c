#include "agent/runtime/source_commit.h"

#include <inttypes.h>

#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_history.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/retention.h"

/* What the rows of a step may take once they are decoded. */
#define MAX_DECODED_BYTES ((size_t)4 * MIRROR_MAX_STEP_BYTES)
/* A commit takes the time of a database whose clock is so little ahead, to keep its times exact. */
#define MAX_LEAD_US SECOND_US

typedef struct {
    partition *home;
    const relation *source;
    arena *memory;
    VECTOR(topic *) replaced;
    VECTOR(mirror_history) histories;
    bool must_wait;
    error *err;
} transaction;

typedef bool step_visitor(transaction *self, topic *mirror, const mirror_step *step);

/* NULL, without failing, for one that has been dropped. */
static bool find_mirror(transaction *self, uint64_t id, topic **mirror)
{
    const partition *home = self->home;
    const relation *named = catalog_find_id(home->catalog, id);
    *mirror = partition_topic(home, id);
    self->must_wait = id >= home->catalog->next_id;
    if (self->must_wait)
        return error_set(self->err, SQLSTATE_UNAVAILABLE,
                         "agent %s has not heard of topic %" PRIu64, home->agent, id);
    if (named && named->source_id != self->source->id)
        return error_set(self->err, SQLSTATE_WRONG_KIND, "%s is no mirror of source %s",
                         named->name, self->source->name);
    return true;
}

static bool visit_steps(transaction *self, spool *steps, step_visitor *visit)
{
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < spool_size(steps); arena_reset(self->memory)) {
        slice record;
        mirror_step step;
        topic *mirror;
        ok = spool_read_record(steps, &offset, MIRROR_MAX_STEP_BYTES, &record, self->err) &&
             unpack_mirror_step(record, &step, self->memory, self->err) &&
             find_mirror(self, step.topic_id, &mirror) && (!mirror || visit(self, mirror, &step));
    }
    return ok;
}

static batch *decode(const transaction *self, const topic *mirror, const mirror_step *step,
                     frame_origin origin)
{
    batch *rows = frame_decode(&step->rows, &mirror->definition->schema, origin, MAX_DECODED_BYTES,
                               self->memory, self->err);
    if (!rows)
        error_prepend(self->err, "rows for %s", mirror->definition->name);
    return rows;
}

static bool only_deletes(const batch *rows)
{
    for (uint32_t row = 0; row < rows->rows; row++)
        if (!batch_deletes(rows, row))
            return false;
    return true;
}

static bool check_step(transaction *self, topic *mirror, const mirror_step *step)
{
    const relation *definition = mirror->definition;
    if (step->kind != STEP_ROWS)
        return true;
    self->must_wait = step->rows.header.schema_version > definition->schema_version;
    if (self->must_wait)
        return error_set(self->err, SQLSTATE_UNAVAILABLE,
                         "agent %s has not heard of the new columns of %s", self->home->agent,
                         definition->name);
    const batch *rows = decode(self, mirror, step, FRAME_FOREIGN);
    if (!rows)
        return false;
    if (step->times_us && step->times_bytes != rows->rows * sizeof *step->times_us)
        return error_set(self->err, SQLSTATE_PROTOCOL, "\"times\" must have 8 bytes for each row");
    self->must_wait = !retention_has_room(self->home, mirror, self->err) ||
                      (!only_deletes(rows) && !memory_has_room(self->home, mirror, self->err));
    return !self->must_wait;
}

static const bool *unchanged_flags(const schema *fields, column_list ids, arena *memory)
{
    if (ids.count == 0)
        return NULL;
    bool *flags = arena_zeroed(memory, fields->count * sizeof *flags);
    for (uint32_t at = 0; at < ids.count; at++) {
        const int found = schema_find_id(fields, ids.ids[at]);
        if (found >= 0)
            flags[found] = true;
    }
    return flags;
}

static void append_changes(transaction *self, topic *mirror, batch *changes, const frame *encoded)
{
    changes->header.producer = slice_of(self->source->name);
    commit_append(self->home, mirror, changes, encoded);
}

/* Rows that were all new are their own changes, and need not be encoded again. */
static bool is_reusable(const topic *mirror, const mirror_step *step, const batch *rows,
                        const write_result *result)
{
    return result->changes->columns == rows->columns && !step->rows.compressed && !rows->behind &&
           step->rows.header.schema_version == mirror->definition->schema_version;
}

static bool apply_rows(transaction *self, topic *mirror, const mirror_step *step)
{
    partition *home = self->home;
    const batch *rows = decode(self, mirror, step, FRAME_TRUSTED);
    if (!rows)
        return false;
    const write_rules rules = {.on_conflict = CONFLICT_REPLACE,
                               .unchanged =
                                   unchanged_flags(rows->schema, step->unchanged, self->memory),
                               .is_piecewise = true,
                               .between_blocks = home->on_pause};
    ctable *table = commit_table(home, mirror, home->commit);
    for (uint32_t done = 0; done < rows->rows;) {
        const batch *rest = done ? batch_slice(rows, done, rows->rows - done, home->scratch) : rows;
        write_result result;
        if (!ctable_write(table, rest, rules, home->scratch, &result, self->err))
            return false;
        const bool reuses = done == 0 && is_reusable(mirror, step, rows, &result);
        append_changes(self, mirror, result.changes, reuses ? &step->rows : NULL);
        done += result.rows_taken;
    }
    return true;
}

static void begin_replacing(transaction *self, topic *mirror)
{
    ctable_mark(commit_table(self->home, mirror, self->home->commit));
    VECTOR_EACH (each, self->replaced)
        if (*each == mirror)
            return;
    VECTOR_PUSH(self->replaced, mirror);
}

static mirror_history *history_of(transaction *self, topic *mirror)
{
    VECTOR_EACH (each, self->histories)
        if (each->mirror == mirror)
            return each;
    VECTOR_PUSH(self->histories, mirror_history_begin(self->home, mirror));
    return &self->histories.items[self->histories.count - 1];
}

static bool apply_to_history(transaction *self, topic *mirror, const mirror_step *step)
{
    if (step->kind == STEP_REPLACE) {
        mirror_history_replace(history_of(self, mirror), step);
        return true;
    }
    batch *rows = decode(self, mirror, step, FRAME_TRUSTED);
    if (!rows)
        return false;
    rows->header.producer = slice_of(self->source->name);
    return mirror_history_write(history_of(self, mirror), step, rows,
                                unchanged_flags(rows->schema, step->unchanged, self->memory),
                                self->err);
}

static bool apply_step(transaction *self, topic *mirror, const mirror_step *step)
{
    if (mirror->timeline && step->kind != STEP_STANDING)
        return apply_to_history(self, mirror, step);
    if (step->kind == STEP_ROWS)
        return apply_rows(self, mirror, step);
    if (step->kind == STEP_REPLACE)
        begin_replacing(self, mirror);
    else
        note_standing(self->home, mirror, step->standing);
    return true;
}

static int64_t earliest_commit_time(const transaction *self, int64_t reached_us)
{
    if (reached_us <= clock_wall_us(self->home->host->clock) + MAX_LEAD_US)
        VECTOR_EACH (each, self->home->topics)
            if ((*each)->timeline && (*each)->definition->source_id == self->source->id)
                return reached_us;
    return 0;
}

source_outcome source_commit(partition *self, const relation *source, spool *steps, slice position,
                             int64_t reached_us, arena *memory, error *err)
{
    transaction it = {.home = self, .source = source, .memory = memory, .err = err};
    memory_guard_step(self);
    if (!visit_steps(&it, steps, check_step))
        return it.must_wait ? SOURCE_MUST_WAIT : SOURCE_REFUSED;

    commit_begin(self, earliest_commit_time(&it, reached_us));
    /* Only the disk can fail now, and then the tables hold half a transaction. */
    const bool ok = visit_steps(&it, steps, apply_step);
    if (!ok)
        partition_stop(self, err);
    VECTOR_EACH (mirror, it.replaced)
        for (batch *deleted; ok && (deleted = ctable_sweep((*mirror)->table, self->scratch));)
            append_changes(&it, *mirror, deleted, NULL);
    VECTOR_EACH (each, it.histories) {
        mirror_history_end(each);
        reached_us = MAX(reached_us, each->latest_us);
    }
    note_source_position(self, source->id, position, MIN(reached_us, self->commit_time_us));
    commit_end(self);
    VECTOR_FREE(it.replaced);
    VECTOR_FREE(it.histories);
    /* Before a query that has waited for a mirror can find its views still empty. */
    partition_start_views(self);
    return ok ? SOURCE_COMMITTED : SOURCE_REFUSED;
}
