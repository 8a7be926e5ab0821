#include "agent/runtime/mirror_gate.h"

#include "base/value_text.h"

typedef struct {
    uint64_t mirror_id;
    const expr *instant; /* over the input's columns; NULL if they alone do not give it */
} timed_join;

struct mirror_gate {
    const partition *home;
    const plan *plan;
    uint32_t input;
    arena *memory;
    VECTOR(timed_join) joins;
    uint64_t awaited_id;
    int64_t awaited_us;
};

static bool is_known(const expr *item, const expr *const *columns)
{
    for (uint32_t at = 0; at < item->arg_count; at++)
        if (!is_known(item->args[at], columns))
            return false;
    return item->kind != EXPR_SLOT && (item->kind != EXPR_COLUMN || columns[item->index]);
}

static const expr *over_input(mirror_gate *self, const expr *item, const expr *const *columns)
{
    return is_known(item, columns) ? expr_substitute(item, columns, self->memory) : NULL;
}

static void note_join(mirror_gate *self, const plan_node *lookup, const expr *const *below)
{
    const relation *read = self->plan->inputs.items[lookup->lookup.input].relation;
    const topic *table = read->timeline_of ? partition_topic(self->home, read->timeline_of) : NULL;
    if (!table || !table->definition->source_id)
        return;
    const expr *instant = lookup->lookup.keys.items[lookup->lookup.keys.count - 1];
    ARENA_PUSH(self->memory, self->joins,
               (timed_join){read->timeline_of, over_input(self, instant, below)});
}

static const expr *trace_column(mirror_gate *self, const plan_node *node, uint32_t at,
                                const expr *const *below)
{
    switch (node->kind) {
    case PLAN_PROJECT:
        return over_input(self, node->project.columns.items[at], below);
    case PLAN_LOOKUP:
        at = node->lookup.output[at];
        return at < node->input->schema.count ? below[at] : NULL;
    case PLAN_FILTER:
    case PLAN_LIMIT:
        return below[at];
    default:
        return NULL;
    }
}

/* Notes the joins that the input reaches below and at this node. Gives each of the node's columns
 * over the input, with NULL for the unknown; or NULL if the input does not lead to the node. */
static const expr **trace(mirror_gate *self, const plan_node *node)
{
    if (!node)
        return NULL;
    const bool is_scan = node->kind == PLAN_SCAN && node->scan.input == self->input;
    const expr **below = trace(self, node->input);
    if (!is_scan && !below && !trace(self, node->right))
        return NULL;
    if (below && node->kind == PLAN_LOOKUP)
        note_join(self, node, below);
    const expr **columns = arena_zeroed(self->memory, sizeof *columns * (node->schema.count + 1));
    for (uint32_t at = 0; at < node->schema.count; at++) {
        if (is_scan)
            columns[at] = expr_column(at, node->schema.fields[at].type, self->memory);
        else if (below)
            columns[at] = trace_column(self, node, at, below);
    }
    return columns;
}

mirror_gate *mirror_gate_new(const partition *home, const plan *source, uint32_t input,
                             arena *memory)
{
    bool reads_history = false;
    VECTOR_EACH (each, source->inputs)
        reads_history |= each->relation->timeline_of != 0;
    if (!reads_history || source->inputs.items[input].mode != INPUT_EVENTS)
        return NULL;
    mirror_gate *self = ARENA_NEW(memory, mirror_gate);
    *self = (mirror_gate){.home = home, .plan = source, .input = input, .memory = memory};
    trace(self, source->root);
    return self->joins.count > 0 ? self : NULL;
}

/* One event with a wild time must not hold up the rest for years, so a time that is over
 * max_future after its arrival counts as the arrival. */
static int64_t bounded(const mirror_gate *self, const batch *rows, int64_t time_us)
{
    const int64_t arrival_us = rows->header.commit_time_us;
    const relation *stream = self->plan->inputs.items[self->input].relation;
    return (int128)time_us - arrival_us > stream->options.max_future_us ? arrival_us : time_us;
}

static int64_t latest_of(const mirror_gate *self, const batch *rows, const column *times)
{
    int64_t latest_us = TIME_MIN;
    for (uint32_t row = 0; row < rows->rows; row++)
        if (!column_is_null(times, row))
            latest_us = MAX(latest_us, bounded(self, rows, times->ints[row]));
    return latest_us;
}

/* A time that an operator makes, such as a window's end, is not after the arrival, the event times
 * and the watermark of the batch that brings it out. */
static int64_t latest_of_all(const mirror_gate *self, const batch *rows)
{
    int64_t latest_us = bounded(self, rows, rows->header.watermark_us);
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        if (!rows->schema->fields[at].is_event_time)
            continue;
        const int64_t own_us = latest_of(self, rows, &rows->columns[at]);
        latest_us = MAX(latest_us, own_us);
    }
    return rows->rows > 0 ? MAX(latest_us, rows->header.commit_time_us) : latest_us;
}

static int64_t time_needed(const mirror_gate *self, const timed_join *join, const batch *rows,
                           arena *scratch)
{
    if (!join->instant)
        return latest_of_all(self, rows);
    if (rows->rows == 0)
        return TIME_MIN;
    evaluation context = {.memory = scratch, .now_us = rows->header.commit_time_us};
    const column times = expr_evaluate(join->instant, rows, &context);
    return context.failures.count > 0 ? latest_of_all(self, rows) : latest_of(self, rows, &times);
}

bool mirror_gate_admits(mirror_gate *self, const batch *rows, arena *scratch)
{
    if (!self)
        return true;
    rows = batch_conform(rows, &self->plan->inputs.items[self->input].schema, scratch);
    VECTOR_EACH (join, self->joins) {
        self->awaited_id = join->mirror_id;
        self->awaited_us = time_needed(self, join, rows, scratch);
        int64_t time_us;
        if (mirror_gate_awaited(self, &time_us))
            return false;
    }
    return true;
}

const topic *mirror_gate_awaited(const mirror_gate *self, int64_t *time_us)
{
    const topic *mirror = self ? partition_topic(self->home, self->awaited_id) : NULL;
    if (!mirror || mirror->reached_us >= self->awaited_us)
        return NULL;
    *time_us = self->awaited_us;
    return mirror;
}

const topic *view_awaited_mirror(const view *reader, int64_t *time_us)
{
    VECTOR_EACH (input, reader->inputs) {
        const topic *mirror = mirror_gate_awaited(input->gate, time_us);
        if (mirror)
            return mirror;
    }
    return NULL;
}

void mirror_gate_describe(const topic *mirror, int64_t time_us, buffer *out)
{
    buffer_printf(out, "mirror %s to reach ", mirror->definition->name);
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = time_us}, out);
}
