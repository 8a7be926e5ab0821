#include "agent/operators/over/frames.h"

#include "agent/operators/cells.h"
#include "agent/operators/over/range_bound.h"
#include "agent/operators/saved_columns.h"

/* Floats are summed afresh for each row in frames up to this size, which gives PostgreSQL's answer
 * to the last bit. */
#define MAX_FRESH_FLOAT_ROWS 64

static bool slides(const over_call *call)
{
    if (call->start.kind != BOUND_ROWS || call->end.kind != BOUND_ROWS)
        return call->start.kind != BOUND_NONE;
    bool sums = call->aggregate.kind == AGGREGATE_SUM || call->aggregate.kind == AGGREGATE_AVG;
    return !sums || type_layout(call->type.id) != LAYOUT_FLOAT ||
           call->end.rows - call->start.rows >= MAX_FRESH_FLOAT_ROWS;
}

void frame_program_init(frame_program *self, const over_settings *settings, const packing *shape,
                        arena *lasting)
{
    const uint32_t count = settings->calls.count;
    size_t bytes = sizeof(frame_cursor) + count * sizeof(struct frame_position);
    *self = (frame_program){.shape = shape,
                            .functions = arena_zeroed(lasting, count * sizeof(frame_function)),
                            .count = count,
                            .cursor_words = bytes / sizeof(int64_t),
                            .results = arena_zeroed(lasting, count * sizeof(value))};
    for (uint32_t i = 0; i < count; i++) {
        frame_function *each = &self->functions[i];
        const over_call *call = each->call = &settings->calls.items[i];
        self->counts_peers |= call->function == OVER_RANK || call->function == OVER_DENSE_RANK ||
                              call->function == OVER_PERCENT_RANK;
        if (call->function == OVER_NTH_VALUE && call->start.kind == BOUND_NONE)
            self->head = MAX(self->head, call->number);
        if (call->function != OVER_AGGREGATE)
            continue;
        each->state_offset = bytes;
        each->keeps_contenders = slides(call) && (call->aggregate.kind == AGGREGATE_MIN ||
                                                  call->aggregate.kind == AGGREGATE_MAX);
        if (each->keeps_contenders) {
            bytes += sizeof(row_list);
            continue;
        }
        accumulator_init(&each->accumulator, &call->aggregate, slides(call), lasting, shape->meter);
        bytes += (each->accumulator.kind->state_bytes + 7) / 8 * 8;
    }
    self->cursor_bytes = bytes;
}

static void *state_of(const frame_function *self, frame_cursor *cursor)
{
    return (char *)cursor + self->state_offset;
}

static void empty_state(frame_function *self, frame_cursor *cursor)
{
    const accumulator_kind *kind = self->accumulator.kind;
    if (kind->release)
        kind->release(&self->accumulator, state_of(self, cursor));
    memset(state_of(self, cursor), 0, kind->state_bytes);
}

void frame_cursor_reset(frame_program *self, frame_cursor *cursor)
{
    for (frame_function *each = self->functions; each < self->functions + self->count; each++) {
        if (each->keeps_contenders)
            row_list_release(state_of(each, cursor), self->shape);
        else if (each->accumulator.kind)
            empty_state(each, cursor);
    }
    memset(cursor, 0, self->cursor_words * sizeof(int64_t));
}

static bool goes_by_value(const frame_bound *bound)
{
    return bound->kind == BOUND_PEERS || bound->kind == BOUND_RANGE;
}

/* The first row from `low` on that lies past the bound, or for a frame's start, on it. */
static int64_t search_bound(const packing *shape, const ordered_rows *rows, int64_t low,
                            const frame_bound *bound, bool is_end, const packed_row *current)
{
    for (int64_t high = rows->count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (range_bound_compare(shape, bound, ordered_at(rows, middle), current) < is_end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline void note_peers(const frame_program *self, frame_cursor *cursor,
                              const ordered_rows *rows, int64_t position)
{
    if (position > 0 && packed_compare_keys(self->shape, ordered_at(rows, position - 1),
                                            ordered_at(rows, position)) != 0) {
        cursor->peers_start = position;
        cursor->earlier_peer_groups++;
    }
}

void frame_cursor_skip(const frame_program *self, frame_cursor *cursor, const ordered_rows *rows,
                       int64_t position)
{
    for (int64_t passed = cursor->next; self->counts_peers && passed < position; passed++)
        note_peers(self, cursor, rows, passed);
    cursor->next = position;
    const packed_row *current = ordered_at(rows, position);
    for (uint32_t i = 0; i < self->count; i++) {
        const over_call *call = self->functions[i].call;
        struct frame_position *frame = &cursor->frames[i];
        if (goes_by_value(&call->start))
            frame->start =
                search_bound(self->shape, rows, frame->start, &call->start, false, current);
        if (goes_by_value(&call->end))
            frame->end = search_bound(self->shape, rows, frame->end, &call->end, true, current);
    }
}

/* Where a bound lies for the row at `position`, given where it lay for an earlier one. */
static inline int64_t move_bound(const packing *shape, const ordered_rows *rows, int64_t at,
                                 const frame_bound *bound, bool is_end, int64_t position)
{
    if (bound->kind == BOUND_NONE)
        return is_end ? rows->count : 0;
    if (bound->kind == BOUND_ROWS)
        return MAX(MIN(position + bound->rows + is_end, rows->count), 0);
    const packed_row *current = ordered_at(rows, position);
    while (at < rows->count &&
           range_bound_compare(shape, bound, ordered_at(rows, at), current) < is_end)
        at++;
    return at;
}

static inline void accumulate(const packing *shape, frame_function *self, void *state,
                              const packed_row *row, const uint8_t *sign)
{
    static const uint32_t only_group = 0;
    const uint32_t argument = self->call->argument;
    accumulator_input input = {.groups = &only_group, .signs = sign, .rows = 1};
    if (argument != OVER_NO_OPERAND) {
        if (packed_is_null(row, argument))
            return;
        input.values.type = shape->fields[argument].type;
        input.values.values = packed_cell(shape, row, argument);
    }
    self->accumulator.kind->add(&self->accumulator, state, &input);
}

static void slide(const packing *shape, frame_function *self, frame_cursor *cursor,
                  struct frame_position *frame, const ordered_rows *rows)
{
    static const uint8_t leaves = SIGN_DELETE;
    void *state = state_of(self, cursor);
    if (frame->start > frame->added_start &&
        (!self->accumulator.retracts || frame->start >= frame->added_end)) {
        empty_state(self, cursor);
        frame->added_start = frame->added_end = frame->start;
    }
    for (; frame->added_start < frame->start; frame->added_start++)
        accumulate(shape, self, state, ordered_at(rows, frame->added_start), &leaves);
    for (; frame->added_end < frame->end; frame->added_end++)
        accumulate(shape, self, state, ordered_at(rows, frame->added_end), NULL);
}

static void read_cell(const packing *shape, const packed_row *row, uint32_t operand, value *result)
{
    result->is_null = !row || operand == OVER_NO_OPERAND || packed_is_null(row, operand);
    if (!result->is_null)
        cell_copy(&result->as_bool, packed_cell(shape, row, operand), shape->fields[operand].width);
}

/* A row outlasts the earlier ones, so those that are no better drop out. */
static void contend(const packing *shape, const over_call *call, row_list *contenders,
                    packed_row *row)
{
    const uint32_t argument = call->argument;
    if (packed_is_null(row, argument))
        return;
    const int better = call->aggregate.kind == AGGREGATE_MAX ? 1 : -1;
    packed_row *const *rivals = row_list_rows(contenders);
    while (contenders->count > 0 &&
           better * layout_compare(shape->fields[argument].layout,
                                   packed_cell(shape, rivals[contenders->count - 1], argument),
                                   packed_cell(shape, row, argument)) <=
               0)
        contenders->count--;
    row_list_append(contenders, shape, &row, 1);
}

/* The row with the frame's extreme, or NULL. */
static const packed_row *slide_contenders(const packing *shape, const over_call *call,
                                          row_list *contenders, struct frame_position *frame,
                                          const ordered_rows *rows)
{
    for (; frame->added_start < frame->start && contenders->count > 0; frame->added_start++)
        if (*row_list_rows(contenders) == ordered_at(rows, frame->added_start))
            row_list_cut(contenders, shape, 0, 1);
    frame->added_start = frame->start;
    frame->added_end = MAX(frame->added_end, frame->start);
    for (; frame->added_end < frame->end; frame->added_end++)
        contend(shape, call, contenders, ordered_at(rows, frame->added_end));
    return contenders->count > 0 ? *row_list_rows(contenders) : NULL;
}

static void pick_value(const packing *shape, const over_call *call,
                       const struct frame_position *frame, const ordered_rows *rows,
                       int64_t position, value *result)
{
    int64_t at =
        call->function == OVER_LAST_VALUE ? frame->end - 1 : frame->start + call->number - 1;
    bool found = at >= frame->start && at < frame->end;
    read_cell(shape, ordered_at(rows, found ? at : position),
              found ? call->argument : call->fallback, result);
}

/* The first buckets are one row larger than the rest. */
static int64_t bucket_of(int64_t position, int64_t count, int64_t buckets)
{
    int64_t size = count / buckets, larger = count % buckets, in_larger = larger * (size + 1);
    return 1 + (position < in_larger || size == 0 ? position / (size + 1)
                                                  : larger + (position - in_larger) / size);
}

static void number_row(const packing *shape, const over_call *call, frame_cursor *cursor,
                       const ordered_rows *rows, value *result)
{
    result->is_null = false;
    switch (call->function) {
    case OVER_RANK:
        result->as_int = cursor->peers_start + 1;
        break;
    case OVER_DENSE_RANK:
        result->as_int = cursor->earlier_peer_groups + 1;
        break;
    case OVER_PERCENT_RANK:
        result->as_float = (double)cursor->peers_start / (double)MAX(rows->count - 1, 1);
        break;
    case OVER_CUME_DIST:
        cursor->peers_end = move_bound(shape, rows, MAX(cursor->peers_end, cursor->next),
                                       &(frame_bound){.kind = BOUND_PEERS}, true, cursor->next);
        result->as_float = (double)cursor->peers_end / (double)rows->count;
        break;
    case OVER_NTILE:
        result->as_int = bucket_of(cursor->next, rows->count, call->number);
        break;
    default:
        result->as_int = cursor->next + 1;
    }
}

bool frame_cursor_step(frame_program *self, frame_cursor *cursor, const ordered_rows *rows,
                       arena *memory)
{
    const packing *shape = self->shape;
    bool ok = true;
    if (self->counts_peers)
        note_peers(self, cursor, rows, cursor->next);
    for (uint32_t i = 0; i < self->count; i++) {
        frame_function *each = &self->functions[i];
        const over_call *call = each->call;
        struct frame_position *frame = &cursor->frames[i];
        value *result = &self->results[i];
        frame->start = move_bound(shape, rows, frame->start, &call->start, false, cursor->next);
        frame->end = move_bound(shape, rows, frame->end, &call->end, true, cursor->next);
        if (each->keeps_contenders) {
            read_cell(shape, slide_contenders(shape, call, state_of(each, cursor), frame, rows),
                      call->argument, result);
        } else if (call->function == OVER_AGGREGATE) {
            slide(shape, each, cursor, frame, rows);
            result_status status = each->accumulator.kind->result(
                &each->accumulator, state_of(each, cursor),
                &(result_target){&result->as_bool, memory, &self->failure});
            result->is_null = status != RESULT_VALUE;
            ok &= status != RESULT_FAILED;
        } else if (call->function == OVER_NTH_VALUE || call->function == OVER_LAST_VALUE) {
            pick_value(shape, call, frame, rows, cursor->next, result);
        } else {
            number_row(shape, call, cursor, rows, result);
        }
    }
    cursor->next++;
    return ok;
}

int64_t frame_cursor_reach(const frame_program *self, const frame_cursor *cursor)
{
    int64_t reach = cursor->next - 1;
    for (uint32_t i = 0; i < self->count; i++) {
        reach = MIN(reach, cursor->frames[i].end - 1);
        if (self->functions[i].call->start.kind != BOUND_NONE)
            reach = MIN(reach, cursor->frames[i].start);
    }
    return MAX(reach, self->head);
}

/* The first row in `among` for which `row` lies before its frame's bound, or for an end, on it. */
static int64_t search_reader(const packing *shape, const ordered_rows *rows, position_range among,
                             const frame_bound *bound, bool is_end, const packed_row *row)
{
    while (among.start < among.end) {
        int64_t middle = among.start + (among.end - among.start) / 2;
        if (range_bound_compare(shape, bound, row, ordered_at(rows, middle)) < is_end)
            among.end = middle;
        else
            among.start = middle + 1;
    }
    return among.start;
}

position_range frame_program_affected(const frame_program *self, const ordered_rows *rows,
                                      const packed_row *row, position_range place)
{
    position_range result = place;
    const position_range before = {0, place.start}, after = {place.end, rows->count};
    for (uint32_t i = 0; i < self->count; i++) {
        const frame_bound *start = &self->functions[i].call->start;
        const frame_bound *end = &self->functions[i].call->end;
        int64_t first = end->kind == BOUND_NONE ? 0
                        : end->kind == BOUND_ROWS
                            ? place.start - end->rows
                            : search_reader(self->shape, rows, before, end, true, row);
        int64_t past = start->kind == BOUND_NONE ? rows->count
                       : start->kind == BOUND_ROWS
                           ? place.end - start->rows
                           : search_reader(self->shape, rows, after, start, false, row);
        result = (position_range){MIN(result.start, first), MAX(result.end, past)};
    }
    return (position_range){MAX(result.start, 0), MIN(result.end, rows->count)};
}

/* The same bytes of each cursor, side by side. */
static void *gather(frame_cursor *const *cursors, uint32_t count, size_t offset, size_t bytes,
                    arena *memory)
{
    char *all = arena_alloc(memory, count * bytes);
    for (uint32_t i = 0; i < count; i++)
        memcpy(all + i * bytes, (const char *)cursors[i] + offset, bytes);
    return all;
}

static void scatter(frame_cursor *const *cursors, uint32_t count, size_t offset, size_t bytes,
                    const char *all)
{
    for (uint32_t i = 0; i < count; i++)
        memcpy((char *)cursors[i] + offset, all + i * bytes, bytes);
}

static void save_words(frame_cursor *const *cursors, uint32_t count, size_t offset, size_t bytes,
                       state_writer *out, arena *memory)
{
    column words = {.type = TYPE_BIGINT, .values = gather(cursors, count, offset, bytes, memory)};
    columns_save(&words, 1, count * bytes / sizeof(int64_t), out);
}

static void load_words(frame_cursor *const *cursors, uint32_t count, size_t offset, size_t bytes,
                       state_reader *in, arena *memory)
{
    column words = {.type = TYPE_BIGINT};
    if (columns_load(&words, 1, in, memory) == count * bytes / sizeof(int64_t))
        scatter(cursors, count, offset, bytes, words.values);
    else
        state_reader_fail(in, "the state of OVER does not have the frames of each partition");
}

void frame_cursors_save(const frame_program *self, frame_cursor *const *cursors, uint32_t count,
                        state_writer *out)
{
    arena *memory = arena_new();
    save_words(cursors, count, 0, self->cursor_words * sizeof(int64_t), out, memory);
    for (frame_function *each = self->functions; each < self->functions + self->count; each++) {
        const accumulator_kind *kind = each->accumulator.kind;
        arena_reset(memory);
        if (kind && kind->save)
            kind->save(&each->accumulator,
                       gather(cursors, count, each->state_offset, kind->state_bytes, memory), count,
                       out, memory);
        else if (kind)
            save_words(cursors, count, each->state_offset, kind->state_bytes, out, memory);
    }
    arena_destroy(&memory);
}

void frame_cursors_load(frame_program *self, frame_cursor *const *cursors, uint32_t count,
                        state_reader *in)
{
    arena *memory = arena_new();
    load_words(cursors, count, 0, self->cursor_words * sizeof(int64_t), in, memory);
    for (frame_function *each = self->functions; each < self->functions + self->count; each++) {
        const accumulator_kind *kind = each->accumulator.kind;
        arena_reset(memory);
        /* Contenders are not saved: the next step finds them again among the frame's rows. */
        for (uint32_t i = 0; each->keeps_contenders && i < count; i++) {
            struct frame_position *frame = &cursors[i]->frames[each - self->functions];
            frame->added_end = frame->added_start;
        }
        if (kind && kind->load) {
            void *states = arena_zeroed(memory, count * kind->state_bytes);
            kind->load(&each->accumulator, states, count, in, memory);
            scatter(cursors, count, each->state_offset, kind->state_bytes, states);
        } else if (kind) {
            load_words(cursors, count, each->state_offset, kind->state_bytes, in, memory);
        }
    }
    arena_destroy(&memory);
}
