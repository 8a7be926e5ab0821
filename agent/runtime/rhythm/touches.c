#include "agent/runtime/rhythm/touches.h"

#include "agent/runtime/edits.h"

/* Beyond this many, the nearest are joined, which may compute an interval that is not touched. */
#define MAX_SPANS 16384

/* The start or the end of one revision. */
typedef struct {
    uint64_t hash; /* of its values */
    int64_t time_us;
    uint32_t row;
    bool is_start;
} edge;

static int compare_edges(const void *left, const void *right)
{
    const edge *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

/* Stricter than equality, as 1.0 and 1.00 print differently. */
static bool is_identical(const column *values, uint32_t a, uint32_t b)
{
    if (column_is_null(values, a) || column_is_null(values, b))
        return column_is_null(values, a) == column_is_null(values, b);
    if (type_layout(values->type) == LAYOUT_STRING)
        return string_equal(&values->strings[a], &values->strings[b]);
    const size_t width = type_width(values->type);
    const char *bytes = values->values;
    return memcmp(bytes + a * width, bytes + b * width, width) == 0;
}

static bool are_identical(const batch *revisions, uint32_t width, const edge *edges, size_t count)
{
    for (uint32_t at = 0; at < width; at++)
        for (size_t each = 1; each < count; each++)
            if (!is_identical(&revisions->columns[at], edges[0].row, edges[each].row))
                return false;
    return true;
}

static void add_period(span_set *touched, period_columns periods, uint32_t row)
{
    const period valid = edits_period(periods, row, TIME_MIN);
    span_set_add(touched, (span){valid.from_us, valid.to_us});
}

/* For the edges of rows with the same values, in order of time. */
static void add_difference(span_set *touched, const batch *revisions, const edge *edges,
                           size_t count)
{
    int64_t depth = 0;
    for (size_t at = 0; at < count;) {
        const int64_t time_us = edges[at].time_us;
        int64_t starts = 0;
        for (; at < count && edges[at].time_us == time_us; at++) {
            const int weight = batch_deletes(revisions, edges[at].row) ? -1 : 1;
            starts += edges[at].is_start ? weight : 0;
            depth += edges[at].is_start ? weight : -weight;
        }
        if (depth != 0 || starts != 0)
            span_set_add(touched, (span){time_us, depth != 0 ? edges[at].time_us : time_us});
    }
}

static void add_differences(span_set *touched, const batch *revisions, arena *memory)
{
    const period_columns periods = edits_periods(revisions);
    const uint32_t width = (uint32_t)schema_find_id(revisions->schema, COLUMN_ID_VALID_FROM);
    uint64_t *hashes = ARENA_ARRAY(memory, uint64_t, revisions->rows);
    columns_hash(revisions->columns, width, revisions->rows, hashes);

    edge *edges = ARENA_ARRAY(memory, edge, 2 * (size_t)revisions->rows);
    size_t count = 0;
    for (uint32_t row = 0; row < revisions->rows; row++) {
        const period valid = edits_period(periods, row, TIME_MIN);
        edges[count++] = (edge){hashes[row], valid.from_us, row, true};
        edges[count++] = (edge){hashes[row], valid.to_us, row, false};
    }
    qsort(edges, count, sizeof *edges, compare_edges);

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && edges[end].hash == edges[first].hash)
            end++;
        if (are_identical(revisions, width, edges + first, end - first))
            add_difference(touched, revisions, edges + first, end - first);
        else
            for (size_t at = first; at < end; at++)
                add_period(touched, periods, edges[at].row);
    }
}

void touches_add(span_set *touched, const batch *revisions, bool reads_periods, arena *memory)
{
    if (revisions->signs && !reads_periods) {
        add_differences(touched, revisions, memory);
    } else {
        const period_columns periods = edits_periods(revisions);
        for (uint32_t row = 0; row < revisions->rows; row++)
            add_period(touched, periods, row);
    }
    span_set_coarsen(touched, MAX_SPANS);
}
