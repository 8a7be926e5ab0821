#include "cached_table/history/versions.h"

version_box window_of(const history_snapshot *from, period valid, period system)
{
    if (period_is_empty(valid) || period_is_empty(system))
        return BOX_NONE;
    return (version_box){valid,
                         {MIN(MAX(system.from_us, from->horizon_us), from->system_time_us),
                          MIN(system.to_us - 1, from->system_time_us) + 1}};
}

/* Where a column of the periods lies in a version_box, as one of its four numbers; or -1. */
static int place_in_box(uint32_t column_id)
{
    bool is_period = column_id >= COLUMN_ID_VALID_FROM && column_id <= COLUMN_ID_SYSTEM_TO;
    return is_period ? (int)(column_id - COLUMN_ID_VALID_FROM) : -1;
}

static column period_column(const version_box *boxes, uint32_t count, int place, int64_t as_of_us,
                            arena *memory)
{
    column result = column_new(TYPE_TIMESTAMPTZ, count, memory);
    for (uint32_t i = 0; i < count; i++)
        memcpy(&result.ints[i], (const char *)&boxes[i] + place * sizeof(int64_t), sizeof(int64_t));
    if (place % 2 == 0)
        return result;
    int64_t latest_us = MIN(place == 1 ? TIME_MAX : as_of_us, TIME_MAX - 1);
    uint64_t *nulls = bitmap_new(count, memory), any = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t is_open = result.ints[i] > latest_us;
        nulls[i / 64] |= is_open << i % 64;
        any |= is_open;
    }
    result.nulls = any ? nulls : NULL;
    return result;
}

void fill_periods(batch *rows, const version_box *boxes, int64_t as_of_us, arena *memory)
{
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        int place = place_in_box(rows->schema->fields[i].id);
        if (place >= 0)
            rows->columns[i] = period_column(boxes, rows->rows, place, as_of_us, memory);
    }
}

batch *history_unpack(const history *self, const version_list *versions, const schema *fields,
                      int64_t as_of_us, arena *memory)
{
    batch *rows = batch_new(fields, 0, memory);
    rows->rows = versions->count;
    for (uint32_t i = 0; i < fields->count; i++)
        if (place_in_box(fields->fields[i].id) < 0)
            rows->columns[i] = *tuples_unpack(&self->recent->format, versions->tuples, rows->rows,
                                              &(schema){&fields->fields[i], 1}, memory)
                                    ->columns;
    fill_periods(rows, versions->boxes, as_of_us, memory);
    return rows;
}

version_list version_list_of(size_t room, arena *memory)
{
    return (version_list){ARENA_ARRAY(memory, const tuple *, room),
                          ARENA_ARRAY(memory, version_box, room), 0};
}

version_box box_of_hit(const block_hits *hits, uint32_t at)
{
    record_times times = times_at(hits->read->columns, hits->rows[at]);
    return hits->is_last[at] ? times.last : record_first(&times);
}

bool gather_hits(gather *out, version_box *boxes, const segment *source, const block_hits *hits,
                 arena *scratch, error *err)
{
    const schema *fields = out->rows->schema;
    bool has_periods = false;
    for (uint32_t i = 0; hits->count > 0 && i < fields->count; i++) {
        if (place_in_box(fields->fields[i].id) >= 0) {
            has_periods = true;
            continue;
        }
        const column values = block_field(hits->read, &fields->fields[i], scratch),
                     *first = &values;
        gather_column(out, i, &(row_picks){&first, NULL, hits->rows, hits->count}, 0);
    }
    for (uint32_t i = 0; has_periods && i < hits->count; i++)
        boxes[out->rows->rows + i] = box_of_hit(hits, i);
    out->rows->rows += hits->count;
    return segment_check(source, &hits->entry, hits->read, err);
}
