/* Walks an expression over a batch.
 *
 * Laziness costs no gathering: each step is handed a bitmap of the rows that nobody wants (NULL if
 * there are none). Kernels treat those as NULL, so they do no costly work there and cannot fail. */
#include "sql/expr/function.h"
#include "sql/expr/zoned.h"

typedef struct {
    const batch *input;
    uint32_t rows;
    size_t words;
    arena *memory;
    workspace shared;
} walk;

static operand evaluate(walk *self, const expr *node, const uint64_t *unwanted);
static operand evaluate_special(walk *self, const expr *node, const uint64_t *unwanted);

static operand scalar(type_id type, const value *item)
{
    static const uint64_t first_is_null = 1;
    static const value zero;
    column data = {.type = type, .values = (void *)(item->is_null ? &zero : item)};
    data.nulls = item->is_null ? (uint64_t *)&first_is_null : NULL;
    return (operand){data, 0};
}

/* The bits of a word that stand for rows. */
static uint64_t rows_in_word(const walk *self, size_t word)
{
    size_t left = self->rows - word * 64;
    return left >= 64 ? UINT64_MAX : (UINT64_C(1) << left) - 1;
}

static uint64_t null_word(const operand *arg, size_t word)
{
    if (!arg->data.nulls)
        return 0;
    return arg->mask ? arg->data.nulls[word] : -(arg->data.nulls[0] & 1);
}

/* The rows of a word for which a boolean is true. Bits past the last row may be set. */
static uint64_t true_word(const walk *self, const operand *arg, size_t word)
{
    if (!arg->mask)
        return -(uint64_t)arg->data.bools[0] & ~null_word(arg, word);
    const uint8_t *bytes = arg->data.bools + word * 64;
    size_t count = self->rows - word * 64;
    uint64_t bits = 0;
    if (count >= 64 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
        for (size_t at = 0; at < 64; at += 8) {
            uint64_t eight;
            memcpy(&eight, bytes + at, 8);
            /* The product gathers the low bit of each byte in its top byte. */
            bits |= eight * UINT64_C(0x0102040810204080) >> 56 << at;
        }
    } else {
        for (size_t at = 0; at < MIN(count, 64); at++)
            bits |= (uint64_t)bytes[at] << at;
    }
    return bits & ~null_word(arg, word);
}

static uint64_t *copy_bitmap(const walk *self, const uint64_t *bitmap)
{
    return bitmap ? arena_copy(self->memory, bitmap, self->words * sizeof *bitmap)
                  : bitmap_new(self->rows, self->memory);
}

static bool covers_all(const walk *self, const uint64_t *bitmap)
{
    for (size_t word = 0; word < self->words; word++)
        if (bitmap[word] != rows_in_word(self, word))
            return false;
    return true;
}

static bool covers_none(const walk *self, const uint64_t *bitmap)
{
    for (size_t word = 0; word < self->words; word++)
        if (bitmap[word])
            return false;
    return true;
}

/* Evaluates the rows that are not settled, and settles those that fail. */
static operand evaluate_rest(walk *self, const expr *node, uint64_t *settled)
{
    const evaluation *context = self->shared.context;
    size_t first = context->failures.count;
    /* The result may keep the bitmap as its NULLs, and `settled` goes on changing. */
    operand result =
        evaluate(self, node, covers_none(self, settled) ? NULL : copy_bitmap(self, settled));
    for (size_t i = first; i < context->failures.count; i++)
        bitmap_set(settled, context->failures.items[i].row);
    return result;
}

static uint64_t *unite(const walk *self, uint64_t *a, uint64_t *b)
{
    if (!a || !b || a == b)
        return a ? a : b;
    uint64_t *both = ARENA_ARRAY(self->memory, uint64_t, self->words);
    for (size_t word = 0; word < self->words; word++)
        both[word] = a[word] | b[word];
    return both;
}

/* A call that is computed once fails for every row that wants it. */
static void spread_failure(walk *self, const uint64_t *unwanted)
{
    evaluation *context = self->shared.context;
    const error *cause = context->failures.items[--context->failures.count].cause;
    for (uint32_t row = 0; row < self->rows; row++)
        if (!unwanted || !bitmap_get(unwanted, row))
            ARENA_PUSH(context->memory, context->failures, (row_failure){row, cause});
}

/* The planner evaluates what it builds on, such as a LIMIT. Later, nobody asks. */
static void note_read(const expr *parameter)
{
    late_parameters *late = (late_parameters *)parameter->prepared;
    late->shape_the_plan = late->are_built_in = true;
}

static void evaluate_call(walk *self, const expr *node, const uint64_t *unwanted, operand *out);

/* An operand that is returned is stored in parts and then copied whole, and that load waits for the
 * stores. With one row that is much of the cost, so leaves and calls are written in place. */
static ALWAYS_INLINE void evaluate_into(walk *self, const expr *node, const uint64_t *unwanted,
                                        operand *out)
{
    if (node->kind == EXPR_COLUMN) {
        out->data = self->input->columns[node->index];
        out->mask = EVERY_ROW;
    } else if (node->kind == EXPR_CALL) {
        evaluate_call(self, node, unwanted, out);
    } else if (expr_show_value(node, &out->data)) {
        out->mask = 0;
        if (node->kind == EXPR_PARAMETER)
            note_read(node);
    } else {
        *out = evaluate_special(self, node, unwanted);
    }
}

static operand evaluate(walk *self, const expr *node, const uint64_t *unwanted)
{
    operand result;
    evaluate_into(self, node, unwanted, &result);
    return result;
}

static void evaluate_call(walk *self, const expr *node, const uint64_t *unwanted, operand *out)
{
    const function *callee = node->function;
    operand *args = ARENA_ARRAY(self->memory, operand, node->arg_count);
    uint32_t mask = callee->is_random ? EVERY_ROW : 0;
    for (uint32_t i = 0; i < node->arg_count; i++) {
        evaluate_into(self, node->args[i], unwanted, &args[i]);
        mask |= args[i].mask;
    }
    if (!callee->run) {
        *out = args[0];
        out->data.type = node->type.id;
        return;
    }

    uint64_t *nulls = mask ? (uint64_t *)unwanted : NULL;
    for (uint32_t i = 0; i < node->arg_count && !callee->sees_nulls; i++) {
        if (args[i].mask) {
            nulls = unite(self, nulls, args[i].data.nulls);
        } else if (column_is_null(&args[i].data, 0)) {
            *out = scalar(node->type.id, &VALUE_NULL);
            return;
        }
    }
    const uint32_t rows = mask ? self->rows : 1;
    void *values = column_new(node->type.id, rows, self->memory).values;
    call work = {.node = node,
                 .args = args,
                 .rows = rows,
                 .out = {.type = node->type.id, .values = values, .nulls = nulls},
                 .owns_nulls = false,
                 .variant = callee->variant,
                 .memory = self->memory,
                 .err = &self->shared.err,
                 .shared = &self->shared,
                 .state = NULL};
    size_t failures = self->shared.context->failures.count;
    const time_zone *before = time_zone_use(node->zone);
    callee->run(&work);
    time_zone_use(before);
    if (!mask && self->shared.context->failures.count > failures)
        spread_failure(self, unwanted);
    out->data.type = work.out.type;
    out->data.values = work.out.values;
    out->data.nulls = work.out.nulls;
    out->mask = mask;
}

/* A false argument settles AND, and a true one OR. Failing that, any NULL makes it NULL. */
static operand evaluate_logic(walk *self, const expr *node, const uint64_t *unwanted)
{
    bool deciding = node->kind == EXPR_OR;
    uint64_t *settled = copy_bitmap(self, unwanted);
    column out = column_new(BOOL, self->rows, self->memory);
    out.nulls = bitmap_new(self->rows, self->memory);
    for (uint32_t i = 0; i < node->arg_count && !covers_all(self, settled); i++) {
        operand arg = evaluate_rest(self, node->args[i], settled);
        for (size_t word = 0; word < self->words; word++) {
            uint64_t nulls = null_word(&arg, word), trues = true_word(self, &arg, word);
            settled[word] |= (deciding ? trues : ~(trues | nulls)) & rows_in_word(self, word);
            out.nulls[word] = (out.nulls[word] | nulls) & ~settled[word] & rows_in_word(self, word);
        }
    }
    for (uint32_t row = 0; row < self->rows; row++)
        out.bools[row] = bitmap_get(settled, row) == deciding;
    return (operand){out, EVERY_ROW};
}

static ALWAYS_INLINE void copy_values(column *out, const operand *from, size_t word, uint64_t bits,
                                      size_t width)
{
    for (; bits; bits &= bits - 1) {
        size_t row = word * 64 + __builtin_ctzll(bits);
        memcpy((char *)out->values + row * width,
               (const char *)from->data.values + (row & from->mask) * width, width);
    }
}

/* Copies the rows that `bits` picks from one word. */
static void copy_rows(column *out, const operand *from, size_t word, uint64_t bits)
{
    size_t width = type_width(out->type);
    if (width == sizeof(int64_t))
        copy_values(out, from, word, bits, sizeof(int64_t));
    else if (width == sizeof(string))
        copy_values(out, from, word, bits, sizeof(string));
    else
        copy_values(out, from, word, bits, width);
    out->nulls[word] &= ~bits | null_word(from, word);
}

static column all_null(const walk *self, type_id type)
{
    column out = {.type = type};
    out.values = arena_zeroed(self->memory, self->rows * type_width(type));
    out.nulls = ARENA_ARRAY(self->memory, uint64_t, self->words);
    for (size_t word = 0; word < self->words; word++)
        out.nulls[word] = rows_in_word(self, word);
    return out;
}

/* CASE WHEN c THEN x END, as an aggregate's FILTER makes, shares the values of x. */
static operand evaluate_guarded(walk *self, const expr *node, const uint64_t *unwanted)
{
    uint64_t *others = copy_bitmap(self, unwanted);
    operand condition = evaluate_rest(self, node->args[0], others);
    for (size_t word = 0; word < self->words; word++)
        others[word] |= ~true_word(self, &condition, word) & rows_in_word(self, word);
    if (covers_all(self, others))
        return (operand){all_null(self, node->type.id), EVERY_ROW};
    operand result = evaluate(self, node->args[1], others);
    uint64_t *nulls = ARENA_ARRAY(self->memory, uint64_t, self->words);
    for (size_t word = 0; word < self->words; word++)
        nulls[word] = others[word] | (null_word(&result, word) & rows_in_word(self, word));
    if (!result.mask) {
        value item = column_get(&result.data, 0);
        result.data = column_repeat(node->type.id, &item, self->rows, self->memory);
    }
    result.data.nulls = nulls;
    return (operand){result.data, EVERY_ROW};
}

static operand evaluate_case(walk *self, const expr *node, const uint64_t *unwanted)
{
    if (node->arg_count == 3 && node->args[2]->kind == EXPR_CONSTANT &&
        node->args[2]->constant.is_null)
        return evaluate_guarded(self, node, unwanted);
    column out = all_null(self, node->type.id);
    uint64_t *settled = copy_bitmap(self, unwanted);
    for (uint32_t i = 0; i < node->arg_count && !covers_all(self, settled); i += 2) {
        bool otherwise = i + 1 == node->arg_count;
        uint64_t *others;
        if (otherwise) {
            others = settled;
        } else {
            operand condition = evaluate_rest(self, node->args[i], settled);
            others = ARENA_ARRAY(self->memory, uint64_t, self->words);
            for (size_t word = 0; word < self->words; word++) {
                uint64_t trues = true_word(self, &condition, word);
                others[word] = (settled[word] | ~trues) & rows_in_word(self, word);
                settled[word] |= trues & rows_in_word(self, word);
            }
            if (covers_all(self, others))
                continue;
        }
        operand result = evaluate(self, node->args[otherwise ? i : i + 1], others);
        for (size_t word = 0; word < self->words; word++)
            copy_rows(&out, &result, word, ~others[word] & rows_in_word(self, word));
    }
    return (operand){out, EVERY_ROW};
}

static operand evaluate_coalesce(walk *self, const expr *node, const uint64_t *unwanted)
{
    column out = all_null(self, node->type.id);
    uint64_t *settled = copy_bitmap(self, unwanted);
    for (uint32_t i = 0; i < node->arg_count && !covers_all(self, settled); i++) {
        operand arg = evaluate_rest(self, node->args[i], settled);
        for (size_t word = 0; word < self->words; word++) {
            uint64_t found = ~(settled[word] | null_word(&arg, word)) & rows_in_word(self, word);
            copy_rows(&out, &arg, word, found);
            settled[word] |= found;
        }
    }
    return (operand){out, EVERY_ROW};
}

static operand evaluate_special(walk *self, const expr *node, const uint64_t *unwanted)
{
    switch (node->kind) {
    case EXPR_SLOT:
        return scalar(node->type.id, &self->shared.context->slots[node->index]);
    case EXPR_AND:
    case EXPR_OR:
        return evaluate_logic(self, node, unwanted);
    case EXPR_CASE:
        return evaluate_case(self, node, unwanted);
    case EXPR_COALESCE:
        return evaluate_coalesce(self, node, unwanted);
    default:
        UNREACHABLE();
    }
}

/* Leaves the large error alone, which a one-row batch would notice. */
static void walk_start(walk *self, const batch *input, evaluation *context)
{
    self->input = input;
    self->rows = input->rows;
    self->words = bitmap_words(input->rows);
    self->memory = context->memory;
    self->shared.context = context;
    self->shared.scratch = (buffer){0};
    self->shared.string_bytes = 0;
}

column expr_evaluate(const expr *self, const batch *input, evaluation *context)
{
    if (input->rows == 0)
        return column_new(self->type.id, 0, context->memory);
    walk state;
    walk_start(&state, input, context);
    operand result;
    evaluate_into(&state, self, NULL, &result);
    buffer_free(&state.shared.scratch);
    if (!result.mask) {
        value item = column_get(&result.data, 0);
        return column_repeat(self->type.id, &item, input->rows, context->memory);
    }
    if (result.data.nulls && covers_none(&state, result.data.nulls))
        result.data.nulls = NULL;
    return result.data;
}

value expr_evaluate_one(const expr *self, const batch *input, evaluation *context)
{
    walk state;
    walk_start(&state, input, context);
    operand result;
    evaluate_into(&state, self, NULL, &result);
    buffer_free(&state.shared.scratch);
    return column_get(&result.data, 0);
}

/* In a filter NULL is as good as false, so it too spares a row the later terms of an AND. */
static void reject_rows(walk *self, const expr *condition, uint64_t *rejected)
{
    if (condition->kind == EXPR_AND) {
        for (uint32_t i = 0; i < condition->arg_count && !covers_all(self, rejected); i++)
            reject_rows(self, condition->args[i], rejected);
        return;
    }
    operand result = evaluate_rest(self, condition, rejected);
    for (size_t word = 0; word < self->words; word++)
        rejected[word] |= ~true_word(self, &result, word) & rows_in_word(self, word);
}

uint32_t expr_select(const expr *self, const batch *input, evaluation *context, uint32_t **rows)
{
    uint32_t *list = ARENA_ARRAY(context->memory, uint32_t, input->rows);
    *rows = list;
    if (input->rows == 0)
        return 0;
    walk state;
    walk_start(&state, input, context);
    uint64_t *rejected = bitmap_new(input->rows, context->memory);
    reject_rows(&state, self, rejected);
    buffer_free(&state.shared.scratch);

    uint32_t count = 0;
    for (size_t word = 0; word < state.words; word++)
        for (uint64_t bits = ~rejected[word] & rows_in_word(&state, word); bits; bits &= bits - 1)
            list[count++] = word * 64 + __builtin_ctzll(bits);
    return count;
}
