#include "agent/operators/patterns/previous_rows.h"

typedef struct {
    uint32_t filled; /* up to the depth */
    uint32_t next;   /* the record to write */
    _Alignas(8) char records[];
} ring;

void previous_rows_init(previous_rows *self, const recognition *settings, const schema *operands,
                        key_table *partitions, size_t *meter, arena *lasting)
{
    *self = (previous_rows){.settings = settings,
                            .partitions = partitions,
                            .cells = ARENA_ARRAY(lasting, uint32_t, settings->lags.count)};
    uint32_t *sources = ARENA_ARRAY(lasting, uint32_t, settings->lags.count), count = 0;
    for (size_t i = 0; i < settings->lags.count; i++) {
        const pattern_lag *lag = &settings->lags.items[i];
        uint32_t cell = 0;
        while (cell < count && sources[cell] != lag->operand)
            cell++;
        count = MAX(count, cell + 1);
        sources[cell] = lag->operand;
        self->cells[i] = cell;
        self->depth = MAX(self->depth, lag->back);
    }
    self->layout = record_layout_new(operands, sources, count, 0, meter, lasting);
    self->ring_bytes = sizeof(ring) + (size_t)self->depth * self->layout.bytes;
    self->array = key_table_attach(partitions, self->ring_bytes);
}

static ring *ring_of(const previous_rows *self, uint32_t group)
{
    return (ring *)((char *)key_table_states(self->partitions, self->array) +
                    group * self->ring_bytes);
}

/* `back` is from 1 to the depth. */
static void *record_before(const previous_rows *self, ring *rows, uint32_t back)
{
    uint32_t at = rows->next >= back ? rows->next - back : rows->next + self->depth - back;
    return rows->records + (size_t)at * self->layout.bytes;
}

void previous_rows_release(previous_rows *self)
{
    for (uint32_t group = 0; group < key_table_count(self->partitions); group++)
        for (uint32_t back = 1; back <= self->depth; back++)
            record_release(&self->layout, record_before(self, ring_of(self, group), back));
}

static void remember(previous_rows *self, ring *rows, const column *operands, uint32_t row)
{
    void *oldest = record_before(self, rows, self->depth);
    record_release(&self->layout, oldest);
    record_fill(&self->layout, oldest, operands, row);
    rows->next = rows->next + 1 == self->depth ? 0 : rows->next + 1;
    rows->filled += rows->filled < self->depth;
}

void previous_rows_shift(previous_rows *self, const column *operands, const uint32_t *groups,
                         uint32_t rows, column *lags, arena *memory)
{
    const pattern_lag *wanted = self->settings->lags.items;
    size_t count = self->settings->lags.count;
    for (size_t i = 0; i < count; i++)
        lags[i] = column_new(self->layout.cells[self->cells[i]].type, rows, memory);
    for (uint32_t row = 0; row < rows; row++) {
        ring *before = ring_of(self, groups[row]);
        for (size_t i = 0; i < count; i++) {
            if (wanted[i].back > before->filled)
                cell_set_null(&lags[i], row, rows, memory);
            else
                record_copy_out(&self->layout, record_before(self, before, wanted[i].back),
                                self->cells[i], &lags[i], row, rows, memory);
        }
        remember(self, before, operands, row);
    }
}

void previous_rows_save(const previous_rows *self, state_writer *out, arena *memory)
{
    VECTOR(void *) records = {0};
    VECTOR(int64_t) groups = {0};
    for (uint32_t group = 0; group < key_table_count(self->partitions); group++) {
        ring *rows = ring_of(self, group);
        for (uint32_t back = rows->filled; back > 0; back--) {
            ARENA_PUSH(memory, records, record_before(self, rows, back));
            ARENA_PUSH(memory, groups, group);
        }
    }
    columns_save(&(column){.type = TYPE_BIGINT, .ints = groups.items}, 1, (uint32_t)groups.count,
                 out);
    records_save(&self->layout, records.items, (uint32_t)records.count, out, memory);
}

void previous_rows_load(previous_rows *self, state_reader *in, arena *memory)
{
    column groups = {.type = TYPE_BIGINT};
    uint32_t count = columns_load(&groups, 1, in, memory), rows;
    const column *operands = records_load(&self->layout, in, &rows, memory);
    for (uint32_t row = 0; row < count; row++) {
        if (row >= rows || (uint64_t)groups.ints[row] >= key_table_count(self->partitions)) {
            state_reader_fail(in, "a pattern's previous rows do not fit its partitions");
            return;
        }
        remember(self, ring_of(self, (uint32_t)groups.ints[row]), operands, row);
    }
}
