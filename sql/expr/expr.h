/* Typed scalar expressions: built by the binder, and evaluated a column at a time.
 *
 * The constructors resolve overloads, add PostgreSQL's implicit casts, fold constants and prepare
 * what a kernel can know early, such as a divisor's reciprocal, a zone or a pattern. Expressions
 * live in an arena and do not change once they are made. */
#pragma once

#include "base/batch.h"

typedef enum {
    EXPR_COLUMN,   /* the input's column `index` */
    EXPR_CONSTANT, /* `constant` */
    EXPR_SLOT,     /* the value that the caller supplies at `index` */
    EXPR_CALL,     /* a function, operator or cast of `args` */
    EXPR_AND,
    EXPR_OR,
    EXPR_CASE, /* condition, result, condition, result, ..., otherwise */
    EXPR_COALESCE,
    EXPR_PARAMETER, /* the value at `index` of the late_parameters in `prepared` */
} expr_kind;

typedef struct expr expr;
typedef struct function function;

struct expr {
    expr_kind kind;
    sql_type type;
    uint32_t index;
    uint32_t arg_count;
    const expr **args;
    value constant;
    const function *function;
    const void *prepared;
    const struct time_zone *zone; /* of a call, where it may matter and is not UTC */
};

/* The values of $1, $2... for a plan that is made once and run with many. */
typedef struct {
    const value *values; /* of the run at hand */
    /* Set by whatever reads a value, or could do better with it, before the plan runs. */
    bool shape_the_plan;
    bool are_built_in; /* it read one, or the clock, so the plan is wrong for any other run */
} late_parameters;

const expr *expr_parameter(uint32_t index, sql_type type, late_parameters *late, arena *memory);
const expr *expr_column(uint32_t index, sql_type type, arena *memory);
/* A quoted literal or a bare NULL has TYPE_UNKNOWN, and takes the type that its use asks for. */
const expr *expr_constant(sql_type type, value constant, arena *memory);
/* Stands for a parameter in a statement that is only described. One of TYPE_UNKNOWN notes in
 * *inferred the type that it is first cast to; text gives way to any other. */
const expr *expr_stand_in(type_id type, type_id *inferred, arena *memory);
/* A value that a window, a count or a zone would accept; NULL for other types. */
value expr_sample_value(type_id type);
const expr *expr_slot(uint32_t index, sql_type type, arena *memory);

/* A function by its lower-case name, or an operator by its symbol ("+", "<>", "||", "~~" for LIKE,
 * "~~*", "~", "->>"; "-" with one argument negates). Syntax with no name of its own is spelled:
 *   "not", "is null", "is not null", "is distinct from", "is true", "is false";
 *   "in" (the value, then the list); "nullif", "greatest", "least";
 *   "extract" (field, source); "timezone" (zone, source) for AT TIME ZONE;
 *   "now", "current_date", "localtimestamp", with no arguments;
 *   "array" (the elements); "array subscript"; "array slice" (array, first, last);
 *   "any of" and "all of" (value, array, and the operator's symbol as a constant);
 *   "substring", "position" (as strpos), "btrim", "ltrim", "rtrim", "like_escape". */
const expr *expr_call(const char *name, const expr *const *args, uint32_t count, arena *memory,
                      error *err);
/* EXPR_AND, EXPR_OR, EXPR_CASE or EXPR_COALESCE. An argument that is not needed for a row cannot
 * make that row fail. */
const expr *expr_special(expr_kind kind, const expr *const *args, uint32_t count, arena *memory,
                         error *err);

typedef enum { CAST_IMPLICIT, CAST_ASSIGNMENT, CAST_EXPLICIT } cast_context;

const expr *expr_cast(const expr *self, sql_type type, cast_context context, arena *memory,
                      error *err);
/* The type that PostgreSQL gives a CASE or a VALUES column with these members. `construct` is for
 * the message. */
bool expr_common_type(const expr *const *members, uint32_t count, const char *construct,
                      sql_type *type, error *err);

/* The name that an EXPR_CALL was made with; "cast" for a cast. */
const char *expr_call_name(const expr *self);
bool expr_equal(const expr *a, const expr *b);
/* Whether the same inputs may give another result later, as with now(). */
bool expr_is_volatile(const expr *self);
/* Whether even two evaluations at one time differ, as with random(). */
bool expr_is_random(const expr *self);
/* Sets used[i] for each column i that it reads. */
void expr_mark_columns(const expr *self, bool *used);
/* A copy in which column i is replaced by columns[i], which has its type. */
const expr *expr_substitute(const expr *self, const expr *const *columns, arena *memory);
/* As SQL, for EXPLAIN, with the column names of `input`. */
void expr_format(const expr *self, const schema *input, buffer *out);

typedef struct {
    uint32_t row;
    const error *cause;
} row_failure;

typedef struct {
    arena *memory;
    int64_t now_us;
    const value *slots;
    /* Rows for which evaluation failed, as by a division by zero: in no order, and perhaps more
     * than once. Their results mean nothing. The list and its causes are in `memory`. */
    VECTOR(row_failure) failures;
} evaluation;

/* The result may share memory with the input. */
column expr_evaluate(const expr *self, const batch *input, evaluation *context);
/* The same for an input of one row. */
value expr_evaluate_one(const expr *self, const batch *input, evaluation *context);

/* Makes `*out` a column of one row that is the constant or the parameter itself, and so changes if
 * the parameter does. False for any other expression. */
static inline bool expr_show_value(const expr *self, column *out)
{
    static const uint64_t first_is_null = 1;
    static const value zero;
    if (self->kind != EXPR_CONSTANT && self->kind != EXPR_PARAMETER)
        return false;
    const value *item = self->kind == EXPR_CONSTANT
                            ? &self->constant
                            : &((const late_parameters *)self->prepared)->values[self->index];
    out->type = self->type.id;
    out->values = (void *)(item->is_null ? &zero : item);
    out->nulls = item->is_null ? (uint64_t *)&first_is_null : NULL;
    return true;
}

/* Lists the rows for which a condition is true and did not fail, and returns how many. */
uint32_t expr_select(const expr *self, const batch *input, evaluation *context, uint32_t **rows);
