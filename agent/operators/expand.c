/* The operator of sql/plan/special/expand.h. A large set comes in parts. In a continuous plan it is
 * read to its end before the first of them goes, so that a row that fails gives nothing. */
#include "sql/plan/special/expand.h"

#include "agent/operators/operator.h"

#define MAX_OPERANDS (MAX_SETS_IN_STEP * SET_MAX_OPERANDS)
#define MAX_CELLS (MAX_SETS_IN_STEP * SET_MAX_COLUMNS + 1)

typedef struct {
    stage base;
    const batch *rows;
    uint32_t next_row;
    int64_t given;           /* rows for that row */
    set_position *positions; /* in each of its sets */
} expand_stage;

/* The output so far. */
typedef struct {
    VECTOR(uint32_t) picked;
    VECTOR(value) cells; /* the added columns, row after row */
    size_t string_bytes;
} expansion;

static const expand_settings *settings_of(const expand_stage *self)
{
    return self->base.node->special.settings;
}

static size_t positions_bytes(const expand_stage *self)
{
    return settings_of(self)->sets.count * sizeof(set_position);
}

static void expand_init(stage *base)
{
    expand_stage *self = (expand_stage *)base;
    self->positions = arena_zeroed(base->context->lasting, positions_bytes(self));
}

static bool expand_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    expand_stage *self = (expand_stage *)base;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);
    self->rows = stage_hold(base, rows, NULL, 0);
    self->next_row = 0;
    return true;
}

static bool is_full(const expansion *self)
{
    return self->picked.count >= BATCH_ROWS || self->string_bytes >= BATCH_BYTES;
}

static size_t carried_string_bytes(const expand_stage *self)
{
    size_t bytes = 0;
    const batch *rows = self->rows;
    for (uint32_t i = self->base.node->special.sides[0].operands; i < rows->schema->count; i++)
        if (type_layout(rows->columns[i].type) == LAYOUT_STRING)
            bytes += rows->columns[i].strings[self->next_row].size;
    return bytes;
}

static void add_row(const expand_stage *self, const value *cells, expansion *out)
{
    arena *memory = stage_memory(&self->base);
    ARENA_PUSH(memory, out->picked, self->next_row);
    for (uint32_t i = 0; i < self->base.node->special.added.count; i++)
        ARENA_PUSH(memory, out->cells, cells[i]);
}

/* The next row of every set, with NULLs for those that have ended. SET_END once all have. */
static set_status next_in_step(const expand_stage *self, const value *operands,
                               set_position *position, value *cells, error *err)
{
    set_status status = SET_END;
    VECTOR_EACH (set, settings_of(self)->sets) {
        for (uint32_t i = 0; position->given == 0 && i < set->operand_count; i++)
            position->has_ended |= operands[i].is_null;
        if (!position->has_ended && set_call_next(set, operands, position, cells,
                                                  stage_memory(&self->base), err) == SET_FAILED)
            return SET_FAILED;
        for (uint32_t i = 0; position->has_ended && i < set->width; i++)
            cells[i] = VALUE_NULL;
        status = position->has_ended ? status : SET_ROW;
        operands += set->operand_count;
        cells += set->width;
        position++;
    }
    return status;
}

/* Whether the rest of the sets can be read, within the limit. */
static bool check_rest(const expand_stage *self, const value *operands, error *err)
{
    set_position *positions =
        arena_copy(stage_memory(&self->base), self->positions, positions_bytes(self));
    value cells[MAX_CELLS];
    for (int64_t given = self->given; given <= MAX_ROWS_PER_SET; given++) {
        set_status status = next_in_step(self, operands, positions, cells, err);
        if (status != SET_ROW)
            return status == SET_END;
    }
    return error_set(err, SQLSTATE_LIMIT,
                     "%s gives more than the limit of %d rows for one row of a view or push query",
                     settings_of(self)->name, MAX_ROWS_PER_SET);
}

/* Goes on with the present row. SET_ROW means that the output is full. */
static set_status expand_row(expand_stage *self, expansion *out, error *err)
{
    const plan_node *node = self->base.node;
    const expand_settings *settings = settings_of(self);
    bool is_new = self->given == 0;
    value operands[MAX_OPERANDS] = {0}, cells[MAX_CELLS];
    for (uint32_t i = 0; i < node->special.sides[0].operands; i++)
        operands[i] = column_get(&self->rows->columns[i], self->next_row);
    size_t bytes_per_row = carried_string_bytes(self);
    set_status status = SET_ROW;
    while (!is_full(out)) {
        status = next_in_step(self, operands, self->positions, cells, err);
        self->given += status == SET_ROW;
        if (settings->numbers_rows)
            cells[node->special.added.count - 1] =
                (value){.as_int = self->given, .is_null = status != SET_ROW};
        if (status != SET_ROW)
            break;
        add_row(self, cells, out);
        out->string_bytes += bytes_per_row;
    }
    if (status == SET_END && self->given == 0 && settings->keeps_empty)
        add_row(self, cells, out);
    if (status == SET_ROW && is_new && stage_is_continuous(&self->base) &&
        !check_rest(self, operands, err))
        return SET_FAILED;
    return status;
}

static batch *make_output(const expand_stage *self, const expansion *rows)
{
    const stage *base = &self->base;
    arena *memory = stage_memory(base);
    const schema *added = &base->node->special.added;
    uint32_t count = (uint32_t)rows->picked.count, operands = base->node->special.sides[0].operands;
    const uint32_t *picked = count > 0 ? rows->picked.items : &self->next_row;
    batch *result = stage_output_for(base, self->rows, picked, count);
    /* The rows of an old set and of a new one do not pair up as updates. */
    for (uint32_t row = 0; result->signs && row < count; row++)
        result->signs[row] &= SIGN_DELETE;
    column *next = result->columns;
    for (uint32_t i = operands; i < self->rows->schema->count; i++)
        *next++ = column_take(&self->rows->columns[i], picked, count, memory);
    for (uint32_t i = 0; i < added->count; i++, next++) {
        *next = column_new(added->fields[i].type.id, count, memory);
        for (uint32_t row = 0; row < count; row++)
            column_set(next, row, &rows->cells.items[(size_t)row * added->count + i], count,
                       memory);
    }
    return result;
}

static bool expand_resume(stage *base)
{
    expand_stage *self = (expand_stage *)base;
    expansion out = {0};
    while (self->next_row < self->rows->rows && !is_full(&out)) {
        size_t rows_before = out.picked.count, cells_before = out.cells.count;
        error cause;
        set_status status = expand_row(self, &out, &cause);
        if (status == SET_ROW)
            break;
        if (status == SET_FAILED) {
            out.picked.count = rows_before;
            out.cells.count = cells_before;
            if (!stage_fail_row(base, self->rows, self->next_row, &cause))
                return false;
        }
        self->next_row++;
        self->given = 0;
        memset(self->positions, 0, positions_bytes(self));
    }
    return stage_emit_part(base, make_output(self, &out), self->next_row == self->rows->rows);
}

const operator_kind expand_operator = {.size = sizeof(expand_stage),
                                       .init = expand_init,
                                       .push = expand_push,
                                       .resume = expand_resume};
