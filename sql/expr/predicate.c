/* Syntax that works on any type or gives NULL a meaning: NOT, the IS tests, IN, NULLIF, GREATEST
 * and LEAST. */
#include "base/calendar.h"
#include "sql/expr/function.h"

/* Up to this many integers are faster to try in turn than to hash. */
#define SHORT_LIST 8

VECTORISED static void logical_not(call *self)
{
    const uint8_t *in = self->args[0].data.bools;
    uint8_t *restrict out = self->out.bools;
    for (size_t row = 0, rows = self->rows; row < rows; row++)
        out[row] = in[row] ^ 1;
}

static void is_null(call *self)
{
    const uint64_t *nulls = self->args[0].data.nulls;
    memset(self->out.bools, !self->variant, self->rows);
    for (size_t word = 0; nulls && word < bitmap_words(self->rows); word++)
        for (uint64_t bits = nulls[word]; bits; bits &= bits - 1)
            self->out.bools[word * 64 + __builtin_ctzll(bits)] = self->variant;
}

ROW_KERNEL(is_truth_value)
{
    return put_bool(self, row,
                    !arg_is_null(self, 0, row) && arg_bool(self, 0, row) == self->variant);
}

static const expr *bind_boolean(const function *self, const expr *const *args, uint32_t count,
                                arena *memory, error *err)
{
    if (!cast_is_implicit(args[0]->type.id, BOOL)) {
        error_fill(err, SQLSTATE_TYPE_MISMATCH, "argument of %s must be type boolean, not type %s",
                   self->run == logical_not ? "NOT"
                   : self->variant          ? "IS TRUE"
                                            : "IS FALSE",
                   type_table[args[0]->type.id].name);
        return NULL;
    }
    const expr **typed = expr_cast_all(args, count, TYPE(BOOL), memory, err);
    return typed ? expr_apply(self, TYPE(BOOL), typed, count, memory, err) : NULL;
}

static bool args_equal(const call *self, uint32_t a, uint32_t b, uint32_t row)
{
    return column_equal_at(&self->args[a].data, row & self->args[a].mask, &self->args[b].data,
                           row & self->args[b].mask);
}

ROW_KERNEL(is_distinct)
{
    return put_bool(self, row, !args_equal(self, 0, 1, row));
}

ROW_KERNEL(null_if)
{
    value first = arg_value(self, 0, row);
    return args_equal(self, 0, 1, row) ? put_null(self, row) : put_value(self, row, &first);
}

/* PostgreSQL compares within these groups without a cast, so NULLIF keeps its first type. */
static bool compares_uncast(type_id from, type_id to)
{
    return (from >= INT2 && from <= INT8 && type_layout(to) == LAYOUT_INT) ||
           ((from == TYPE_NAME || from == TYPE_CHAR) && to == TEXT) ||
           (from == TIMESTAMP && to == TIMESTAMPTZ && !time_zone_in_use());
}

/* Gives the two arguments the types that "=" would. */
static const expr *bind_as_equality(const function *self, const expr *const *args, uint32_t count,
                                    arena *memory, error *err)
{
    const function *equal = function_resolve("=", args, count, err);
    type_id element = TYPE_UNKNOWN;
    if (!equal || !function_element(equal, args, count, &element, err))
        return NULL;
    const expr *typed[2];
    for (uint32_t i = 0; i < 2; i++) {
        type_id type = element == TYPE_UNKNOWN ? equal->parameters[i] : type_array_of(element);
        typed[i] = compares_uncast(args[i]->type.id, type)
                       ? args[i]
                       : expr_cast(args[i], TYPE(type), CAST_IMPLICIT, memory, err);
        if (!typed[i])
            return NULL;
    }
    if (self->result != ANY)
        return expr_apply(self, TYPE(self->result), typed, 2, memory, err);
    const expr *result = expr_apply(self, typed[0]->type, typed, 2, memory, err);
    /* A date or a timestamp stays one, though it may have been compared as something else. */
    const type_id first = args[0]->type.id;
    return first == DATE || first == TIMESTAMP
               ? expr_cast(result, TYPE(first), CAST_ASSIGNMENT, memory, err)
               : result;
}

/* `variant` is the sign of the comparison that wins. NULLs are passed over. */
ROW_KERNEL(extreme)
{
    value best = VALUE_NULL;
    for (uint32_t i = 0; i < self->node->arg_count; i++) {
        value next = arg_value(self, i, row);
        if (next.is_null)
            continue;
        int order = best.is_null ? self->variant : value_compare(self->out.type, &next, &best);
        if (self->variant > 0 ? order > 0 : order < 0)
            best = next;
    }
    return put_value(self, row, &best);
}

static const expr *bind_extreme(const function *self, const expr *const *args, uint32_t count,
                                arena *memory, error *err)
{
    sql_type type;
    if (!expr_common_type(args, count, self->variant > 0 ? "GREATEST" : "LEAST", &type, err))
        return NULL;
    const expr **typed = expr_cast_all(args, count, type, memory, err);
    return typed ? expr_apply(self, type, typed, count, memory, err) : NULL;
}

/* The constants of an IN list, in a hash table with linear probing. */
typedef struct {
    column members;
    uint64_t *hashes;
    uint32_t count;
    uint32_t *slots; /* a member's position plus one, or zero */
    size_t slot_mask;
    bool has_null;
} constant_set;

/* The slot that holds the value, or the empty one where it belongs. */
static inline uint32_t *find_slot(const constant_set *set, const column *values, uint32_t row,
                                  uint64_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &set->slots[at & set->slot_mask];
        if (!*slot || (set->hashes[*slot - 1] == hash &&
                       column_equal_at(&set->members, *slot - 1, values, row)))
            return slot;
    }
}

static bool prepare_set(expr *node, arena *memory, error *err)
{
    (void)err;
    for (uint32_t i = 1; i < node->arg_count; i++)
        if (node->args[i]->kind != EXPR_CONSTANT)
            return true;
    constant_set *set = ARENA_NEW(memory, constant_set);
    set->members = column_new(node->args[0]->type.id, node->arg_count, memory);
    for (uint32_t i = 1; i < node->arg_count; i++) {
        const value *member = constant_argument(node, i);
        if (member)
            column_set(&set->members, set->count++, member, node->arg_count, memory);
        else
            set->has_null = true;
    }
    set->hashes = ARENA_ARRAY(memory, uint64_t, set->count);
    columns_hash(&set->members, 1, set->count, set->hashes);
    size_t slots = 16;
    while (slots < 4 * (size_t)set->count)
        slots *= 2;
    set->slots = arena_zeroed(memory, slots * sizeof *set->slots);
    set->slot_mask = slots - 1;
    for (uint32_t i = 0; i < set->count; i++)
        *find_slot(set, &set->members, i, set->hashes[i]) = i + 1;
    node->prepared = set;
    return true;
}

VECTORISED static void match_short_list(const constant_set *set, const int64_t *in, size_t rows,
                                        uint8_t *restrict out)
{
    memset(out, 0, rows);
    for (uint32_t i = 0; i < set->count; i++) {
        int64_t member = set->members.ints[i];
        for (size_t row = 0; row < rows; row++)
            out[row] |= in[row] == member;
    }
}

static void in_set(call *self, const constant_set *set)
{
    const column *values = &self->args[0].data;
    if (type_layout(values->type) == LAYOUT_INT && set->count <= SHORT_LIST) {
        match_short_list(set, values->ints, self->rows, self->out.bools);
    } else {
        uint64_t *hashes = ARENA_ARRAY(self->memory, uint64_t, self->rows);
        columns_hash(values, 1, self->rows, hashes);
        for (uint32_t row = 0; row < self->rows; row++)
            put_bool(self, row, *find_slot(set, values, row, hashes[row]) != 0);
    }
    for (uint32_t row = 0; (values->nulls || set->has_null) && row < self->rows; row++)
        if (column_is_null(values, row) || (set->has_null && !self->out.bools[row]))
            put_null(self, row);
}

ROW_KERNEL(in_expressions)
{
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    bool saw_null = false;
    for (uint32_t i = 1; i < self->node->arg_count; i++) {
        if (args_equal(self, 0, i, row))
            return put_bool(self, row, true);
        saw_null |= arg_is_null(self, i, row);
    }
    return saw_null ? put_null(self, row) : put_bool(self, row, false);
}

static void in_list(call *self)
{
    if (self->node->prepared)
        in_set(self, self->node->prepared);
    else
        in_expressions(self);
}

/* A list of one, or one with no common type, is compared member by member, as in PostgreSQL. */
static const expr *bind_in(const function *self, const expr *const *args, uint32_t count,
                           arena *memory, error *err)
{
    sql_type type;
    if (count > 2 && expr_common_type(args, count, "IN", &type, err)) {
        const expr **typed =
            expr_cast_all(args, count, TYPE(type.id == TYPE_BPCHAR ? TEXT : type.id), memory, err);
        return typed ? expr_apply(self, TYPE(BOOL), typed, count, memory, err) : NULL;
    }
    const expr **tests = ARENA_ARRAY(memory, const expr *, count - 1);
    for (uint32_t i = 1; i < count; i++) {
        tests[i - 1] = expr_call("=", (const expr *[]){args[0], args[i]}, 2, memory, err);
        if (!tests[i - 1])
            return NULL;
    }
    return count == 2 ? tests[0] : expr_special(EXPR_OR, tests, count - 1, memory, err);
}

/* Guards the value of a scalar subquery, given the count of its rows. */
ROW_KERNEL(at_most_one)
{
    if (arg_int(self, 0, row) <= 1)
        return put_bool(self, row, true);
    error_fill(self->err, SQLSTATE_CARDINALITY,
               "more than one row returned by a subquery used as an expression");
    return false;
}

/* clang-format off */
const function predicate_functions[] = {
    {"not", BOOL, {ANY}, .run = logical_not, .bind = bind_boolean},
    {"is null", BOOL, {ANY}, .run = is_null, .variant = true, .sees_nulls = true},
    {"is not null", BOOL, {ANY}, .run = is_null, .variant = false, .sees_nulls = true},
    {"is true", BOOL, {ANY}, .run = is_truth_value, .variant = true, .sees_nulls = true,
     .bind = bind_boolean},
    {"is false", BOOL, {ANY}, .run = is_truth_value, .variant = false, .sees_nulls = true,
     .bind = bind_boolean},
    {"is distinct from", BOOL, {ANY, ANY}, .run = is_distinct, .sees_nulls = true,
     .bind = bind_as_equality},
    {"at most one", BOOL, {INT8}, .run = at_most_one},
    {"nullif", ANY, {ANY, ANY}, .run = null_if, .sees_nulls = true, .bind = bind_as_equality},
    {"greatest", ANY, {ANY}, .run = extreme, .variant = 1, .variadic = true, .sees_nulls = true,
     .bind = bind_extreme},
    {"least", ANY, {ANY}, .run = extreme, .variant = -1, .variadic = true, .sees_nulls = true,
     .bind = bind_extreme},
    {"in", BOOL, {ANY, ANY}, .run = in_list, .variadic = true, .sees_nulls = true,
     .prepare = prepare_set, .bind = bind_in},
    {0},
};
/* clang-format on */
