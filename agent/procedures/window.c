/* A window is stored as a CTable, and so is undone, logged and saved like any other. Its key,
 * _number, counts the rows that were ever inserted:
 *
 *     n > 0       row n is in the window
 *     -n          row n waits for the next slide
 *     COUNT_ROW   _mark is how many rows were inserted
 *     END_ROW     _mark is the time at which the window ends
 *
 * In a window over time, a row's _mark is its time. The last two have the values of some row in
 * their other columns, which mean nothing. */
#include "agent/procedures/window.h"

#include "agent/procedures/reading.h"
#include "base/calendar.h"

#define COUNT_ROW INT64_C(0)
#define END_ROW INT64_MIN

/* A row to write, with the user's columns of some other. */
typedef struct {
    const batch *like;
    uint32_t row;
    int64_t number, mark;
    bool deletes;
} edit;

typedef struct {
    store *data;
    draft *stored;
    const relation *definition;
    uint32_t number_at; /* _mark follows */
    arena *memory;
    error *err;
    slide_handler *on_slide;
    void *context;
    VECTOR(edit) edits;
    const batch *incoming;
    uint32_t row; /* of those, the one at hand */
} window;

bool window_shows(const batch *changes, uint32_t row)
{
    return changes->columns[changes->schema->count - WINDOW_HIDDEN_COLUMNS].ints[row] > 0;
}

static void add_edit(window *self, const batch *like, uint32_t row, int64_t number, int64_t mark,
                     bool deletes)
{
    ARENA_PUSH(self->memory, self->edits, (edit){like, row, number, mark, deletes});
}

static void put(window *self, int64_t number, int64_t mark)
{
    add_edit(self, self->incoming, self->row, number, mark, false);
}

static void take_out(window *self, int64_t number)
{
    add_edit(self, self->incoming, self->row, number, 0, true);
}

static void let_in(window *self, const batch *waiting, uint32_t row)
{
    const int64_t number = waiting->columns[self->number_at].ints[row];
    take_out(self, number);
    add_edit(self, waiting, row, -number, waiting->columns[self->number_at + 1].ints[row], false);
}

static bool write_edits_out(window *self, const batch **changes)
{
    const uint32_t count = (uint32_t)self->edits.count;
    batch *rows = batch_new(&self->definition->schema, count, self->memory);
    rows->signs = arena_alloc(self->memory, count);
    for (uint32_t row = 0; row < count; row++) {
        const edit *each = &self->edits.items[row];
        for (uint32_t at = 0; at < self->number_at; at++) {
            const value item = column_get(&each->like->columns[at], each->row);
            column_set(&rows->columns[at], row, &item, count, self->memory);
        }
        rows->columns[self->number_at].ints[row] = each->number;
        rows->columns[self->number_at + 1].ints[row] = each->mark;
        rows->signs[row] = each->deletes ? SIGN_DELETE : SIGN_INSERT;
    }
    self->edits.count = 0;
    const write_plan how = {.target = self->definition, .on_conflict = WRITE_REPLACE};
    write_outcome outcome;
    if (!store_write(self->data, self->stored, &how, true, (batch_list){&rows, 1, 1}, self->memory,
                     &outcome, self->err))
        return false;
    *changes = outcome.changes.items[0];
    return true;
}

static bool slide(window *self, int64_t end_us)
{
    window_slide done = {.covered = {end_us - self->definition->options.window.size, end_us}};
    return write_edits_out(self, &done.changes) && self->on_slide(self->context, &done);
}

static const batch *read_all(window *self)
{
    plan_input *input = ARENA_NEW(self->memory, plan_input);
    plan_node *scan = ARENA_NEW(self->memory, plan_node);
    plan *all = ARENA_NEW(self->memory, plan);
    const schema *fields = &self->definition->schema;
    *input = (plan_input){.relation = self->definition, .mode = INPUT_ROWS, .schema = *fields};
    *scan = (plan_node){.kind = PLAN_SCAN, .schema = *fields};
    *all = (plan){.root = scan, .inputs = {input, 1, 1}};
    batch_list parts;
    if (!reading_run(self->data, reading_bind(self->data, all, NULL, self->memory), UINT64_MAX,
                     self->memory, &parts, self->err))
        return NULL;
    return parts.count == 1 ? parts.items[0]
                            : batch_concatenate(fields, parts.items, parts.count, self->memory);
}

/* The row with that number, or no row. NULL after an error. */
static const batch *find(window *self, int64_t number)
{
    const column key = {.type = TYPE_BIGINT, .ints = &number};
    if (!self->data->rules.within)
        return ctable_find(self->stored->target->table, &key, &self->definition->schema,
                           self->memory, &(uint64_t){0});
    const batch *all = read_all(self);
    uint32_t row = 0;
    while (all && row < all->rows && all->columns[self->number_at].ints[row] != number)
        row++;
    return all ? batch_slice(all, row, row < all->rows, self->memory) : NULL;
}

static bool find_mark(window *self, int64_t number, int64_t *mark)
{
    const batch *found = find(self, number);
    if (found && found->rows > 0)
        *mark = found->columns[self->number_at + 1].ints[0];
    return found != NULL;
}

static bool insert_by_count(window *self, int64_t number)
{
    const window_options extent = self->definition->options.window;
    if (number % extent.slide != 0) {
        put(self, -number, 0);
        return write_edits_out(self, &(const batch *){NULL});
    }
    const int64_t first_new = number - extent.slide + 1;
    for (int64_t old = MAX(first_new - extent.size, 1); old <= number - extent.size; old++)
        take_out(self, old);
    for (int64_t waiting = first_new; waiting < number; waiting++) {
        const batch *found = find(self, -waiting);
        if (!found)
            return false;
        let_in(self, found, 0);
    }
    put(self, number, 0);
    return slide(self, 0);
}

static int64_t round_down(const window *self, int64_t time_us)
{
    const int64_t slide_us = self->definition->options.window.slide;
    return floor_divide(time_us, slide_us) * slide_us;
}

/* The first end after `end_us` at which a row enters or leaves, or TIME_MAX. */
static int64_t next_change(const window *self, const batch *all, int64_t end_us)
{
    const window_options extent = self->definition->options.window;
    const int64_t *numbers = all->columns[self->number_at].ints;
    const int64_t *times = all->columns[self->number_at + 1].ints;
    int64_t next_us = TIME_MAX;
    for (uint32_t row = 0; row < all->rows; row++) {
        if (numbers[row] == COUNT_ROW || numbers[row] == END_ROW)
            continue;
        const int64_t own_us =
            numbers[row] < 0 ? end_us : round_down(self, times[row] + extent.size);
        next_us = MIN(next_us, own_us + extent.slide);
    }
    return next_us;
}

typedef struct {
    int64_t number;
    uint32_t row;
} mover;

/* Those that leave come first, and both they and those that enter in the order of their arrival. */
static int compare_movers(const void *first, const void *second)
{
    const int64_t a = ((const mover *)first)->number, b = ((const mover *)second)->number;
    return (a > 0 && b > 0) ? (a > b) - (a < b) : (a < b) - (a > b);
}

static void edit_for_slide(window *self, const batch *all, int64_t start_us)
{
    const int64_t *numbers = all->columns[self->number_at].ints;
    const int64_t *times = all->columns[self->number_at + 1].ints;
    mover *movers = ARENA_ARRAY(self->memory, mover, all->rows);
    size_t count = 0;
    for (uint32_t row = 0; row < all->rows; row++)
        if (numbers[row] > 0 ? times[row] < start_us : numbers[row] < 0 && numbers[row] != END_ROW)
            movers[count++] = (mover){numbers[row], row};
    qsort(movers, count, sizeof *movers, compare_movers);
    for (size_t at = 0; at < count; at++) {
        if (movers[at].number > 0)
            take_out(self, movers[at].number);
        else
            let_in(self, all, movers[at].row);
    }
}

/* Slides as far as `until_us`, over the ends at which nothing changes without a stop. */
static bool move_on(window *self, int64_t end_us, int64_t until_us)
{
    const int64_t size_us = self->definition->options.window.size;
    while (end_us < until_us) {
        const batch *all = read_all(self);
        if (!all || !store_check_limits(self->data, self->err))
            return false;
        end_us = next_change(self, all, end_us);
        if (end_us > until_us)
            break;
        edit_for_slide(self, all, end_us - size_us);
        if (!slide(self, end_us))
            return false;
    }
    return true;
}

static bool refuse_late(window *self)
{
    if (!self->data->rules.is_trigger)
        return error_set(self->err, SQLSTATE_DATETIME_RANGE,
                         "the row is late: window \"%s\" has slid past its time",
                         self->definition->name);
    batch shown = *self->incoming;
    shown.schema = &(schema){self->definition->schema.fields, self->number_at};
    store_reject_late(self->data, self->stored, &shown, self->row);
    return true;
}

/* One row from a clock that is wrong would make all that follow late. */
static bool read_time(window *self, int64_t *time_us)
{
    const relation *definition = self->definition;
    const uint32_t time_column = definition->options.window.time_column;
    *time_us = self->data->rules.now_us;
    if (!time_column)
        return true;
    const int at = schema_find_id(&definition->schema, time_column);
    const value time = column_get(&self->incoming->columns[at], self->row);
    const bool is_fit = !time.is_null && time.as_int != TIME_MIN &&
                        time.as_int <= *time_us + definition->options.max_future_us;
    *time_us = time.as_int;
    return is_fit ||
           error_set(self->err, time.is_null ? SQLSTATE_NOT_NULL : SQLSTATE_DATETIME_RANGE,
                     "column \"%s\" of window \"%s\" needs a time, at most 10 minutes "
                     "ahead of the clock",
                     definition->schema.fields[at].name, definition->name);
}

static bool insert_by_time(window *self, int64_t number)
{
    const window_options extent = self->definition->options.window;
    int64_t time_us;
    if (!read_time(self, &time_us))
        return false;
    const int64_t reached_us = round_down(self, time_us);
    int64_t end_us = reached_us;
    if (!find_mark(self, END_ROW, &end_us))
        return false;
    if (time_us < end_us + extent.slide - extent.size) {
        self->edits.count = 0;
        return refuse_late(self);
    }
    if (!move_on(self, end_us, reached_us))
        return false;
    put(self, END_ROW, MAX(end_us, reached_us));
    put(self, -number, time_us);
    return write_edits_out(self, &(const batch *){NULL});
}

bool window_insert(store *data, draft *stored, const batch *rows, slide_handler *on_slide,
                   void *context, arena *memory, error *err)
{
    const relation *definition = stored->target->definition;
    window self = {.data = data,
                   .stored = stored,
                   .definition = definition,
                   .number_at = relation_shown_columns(definition),
                   .memory = memory,
                   .err = err,
                   .on_slide = on_slide,
                   .context = context,
                   .incoming = rows};
    for (; self.row < rows->rows; self.row++) {
        int64_t count = 0;
        arena_reset(memory);
        self.edits = (__typeof__(self.edits)){0};
        if (!find_mark(&self, COUNT_ROW, &count))
            return false;
        put(&self, COUNT_ROW, count + 1);
        if (!(definition->options.window.is_by_time ? insert_by_time : insert_by_count)(&self,
                                                                                        count + 1))
            return false;
    }
    return true;
}
