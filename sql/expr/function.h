/* How a function is declared and how its kernel is called. Private to sql/expr and sql/pg_catalog.
 *
 * A family is a file with a table of signatures. A kernel computes all rows in one call. Hot
 * kernels run a branch-free loop over every row, NULL or not, and only note whether something
 * looked wrong; then a checked pass finds the rows. The others are written with ROW_KERNEL. */
#pragma once

#include "base/array.h"
#include "sql/expr/expr.h"

#define SQLSTATE_BAD_SUBSTRING "22011"
#define SQLSTATE_BAD_REGEX "2201B"
#define SQLSTATE_BAD_LOGARITHM "2201E"
#define SQLSTATE_BAD_POWER "2201F"
#define SQLSTATE_BAD_ESCAPE "22025"
#define SQLSTATE_AMBIGUOUS_FUNCTION "42725"

#define MAX_PARAMETERS 7
/* The longest string that a function makes, and the most that one evaluation makes in all. */
#define MAX_STRING_BYTES (16 << 20)
#define MAX_BATCH_STRING_BYTES (256 << 20)

/* PostgreSQL's short names, which keep a signature on one line. */
#define BOOL TYPE_BOOLEAN
#define INT2 TYPE_SMALLINT
#define INT4 TYPE_INTEGER
#define INT8 TYPE_BIGINT
#define FLOAT4 TYPE_REAL
#define FLOAT8 TYPE_DOUBLE
#define NUMERIC TYPE_NUMERIC
#define TEXT TYPE_TEXT
#define BYTEA TYPE_BYTEA
#define DATE TYPE_DATE
#define TIME TYPE_TIME
#define TIMESTAMP TYPE_TIMESTAMP
#define TIMESTAMPTZ TYPE_TIMESTAMPTZ
#define INTERVAL TYPE_INTERVAL
#define JSONB TYPE_JSONB
/* A parameter that takes an argument of any type as it is. */
#define ANY TYPE_COUNT
/* The arguments for these two are brought to one type of element, which a result may name too. */
#define ANY_ARRAY ((type_id)(TYPE_COUNT + 1))
#define ANY_ELEMENT ((type_id)(TYPE_COUNT + 2))

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* A column, or one value that stands for every row. Row i is at i & mask. */
typedef struct {
    column data;
    uint32_t mask;
} operand;

#define EVERY_ROW UINT32_MAX

/* What the calls of one evaluation share. */
typedef struct {
    evaluation *context;
    error err; /* why the row at hand fails */
    buffer scratch;
    size_t string_bytes;
} workspace;

typedef struct {
    const expr *node;
    const operand *args;
    uint32_t rows;
    /* Has room for the values. Its NULLs start as the rows that need no result: those that the
     * caller does not want and, unless the function sees NULLs, those with a NULL argument. */
    column out;
    bool owns_nulls;
    int variant;
    arena *memory;
    error *err;
    workspace *shared;
    void *state; /* the kernel's own, from row to row */
} call;

struct function {
    const char *name;
    type_id result;
    type_id parameters[MAX_PARAMETERS]; /* up to the first TYPE_UNKNOWN */
    void (*run)(call *self);            /* NULL if the result is the argument under a new type */
    int variant;                        /* tells apart the functions that share a kernel */
    uint8_t optional;                   /* how many of the last parameters may be left out */
    bool variadic;                      /* the last parameter may be repeated */
    bool sees_nulls;                    /* a NULL argument need not give NULL */
    bool is_volatile;
    bool is_random; /* each call, and each row, has a result of its own */
    /* Sets node->prepared from constant arguments, or picks a faster function. The kernel must
     * work without it. Fails if a constant can never be right, as with an unknown zone. */
    bool (*prepare)(expr *node, arena *memory, error *err);
    /* Stands in for overload resolution where the types of the arguments depend on each other. */
    const expr *(*bind)(const function *self, const expr *const *args, uint32_t count,
                        arena *memory, error *err);
};

/* Each ends with a row that has no name. */
extern const function integer_functions[], float_functions[], numeric_functions[],
    numeric_math_functions[], comparison_functions[], predicate_functions[],
    time_arithmetic_functions[], time_field_functions[], time_making_functions[],
    time_format_functions[], text_functions[], like_functions[], regex_functions[],
    jsonb_read_functions[], jsonb_write_functions[], text_coding_functions[],
    text_editing_functions[], number_theory_functions[], number_format_functions[],
    time_reading_functions[], time_overlap_functions[], geography_functions[], array_functions[],
    quantifier_functions[], random_functions[];

/* The overload that PostgreSQL would choose. */
const function *function_resolve(const char *name, const expr *const *args, uint32_t count,
                                 error *err);
/* The same, among the listed overloads. */
const function *function_choose(const function *overloads, uint32_t overload_count,
                                const expr *const *args, uint32_t count, error *err);
/* What ANY_ELEMENT is in this call; TYPE_UNKNOWN if the function takes no ANY_ARRAY. */
bool function_element(const function *self, const expr *const *args, uint32_t count,
                      type_id *element, error *err);
bool function_is_operator(const char *name);
/* Each overload that is called by a name, in an order that does not change. */
void functions_visit(void (*visit)(void *context, const function *each), void *context);
bool cast_is_implicit(type_id from, type_id to);

/* The cast of an expr_stand_in() of unknown type. */
const expr *stand_in_cast(const expr *self, type_id to, arena *memory);

/* A call whose arguments already have the right types: prepared, and folded if it can be. */
const expr *expr_apply(const function *callee, sql_type type, const expr *const *args,
                       uint32_t count, arena *memory, error *err);
/* The same for a function whose caller has worked out `prepared`. */
const expr *expr_apply_prepared(const function *callee, sql_type type, const expr *const *args,
                                uint32_t count, const void *prepared, arena *memory);
/* The type's modifiers are its elements'. */
const expr *array_cast(const expr *self, sql_type type, cast_context context, arena *memory,
                       error *err);
/* The type of an array of these. */
bool array_type_for(type_id element, type_id *array_type, error *err);
/* Copies of the expressions, implicitly cast to `type`. */
const expr **expr_cast_all(const expr *const *args, uint32_t count, sql_type type, arena *memory,
                           error *err);

/* Argument `index` if it is a constant other than NULL. */
static inline const value *constant_argument(const expr *node, uint32_t index)
{
    const expr *arg = node->args[index];
    return arg->kind == EXPR_CONSTANT && !arg->constant.is_null ? &arg->constant : NULL;
}

static inline bool arg_is_null(const call *self, uint32_t index, uint32_t row)
{
    return column_is_null(&self->args[index].data, row & self->args[index].mask);
}

static inline bool arg_bool(const call *self, uint32_t index, uint32_t row)
{
    return self->args[index].data.bools[row & self->args[index].mask];
}

static inline int64_t arg_int(const call *self, uint32_t index, uint32_t row)
{
    return self->args[index].data.ints[row & self->args[index].mask];
}

static inline double arg_float(const call *self, uint32_t index, uint32_t row)
{
    return self->args[index].data.floats[row & self->args[index].mask];
}

static inline decimal arg_decimal(const call *self, uint32_t index, uint32_t row)
{
    return self->args[index].data.decimals[row & self->args[index].mask];
}

static inline interval arg_interval(const call *self, uint32_t index, uint32_t row)
{
    return self->args[index].data.intervals[row & self->args[index].mask];
}

static inline slice arg_text(const call *self, uint32_t index, uint32_t row)
{
    return string_slice(&self->args[index].data.strings[row & self->args[index].mask]);
}

static inline value arg_value(const call *self, uint32_t index, uint32_t row)
{
    return column_get(&self->args[index].data, row & self->args[index].mask);
}

static inline bool has_arg(const call *self, uint32_t index)
{
    return index < self->node->arg_count;
}

/* The put_ functions store a row's result and return whether that went well. */

static inline bool put_bool(call *self, uint32_t row, bool result)
{
    self->out.bools[row] = result;
    return true;
}

static inline bool put_int(call *self, uint32_t row, int64_t result)
{
    self->out.ints[row] = result;
    return true;
}

static inline bool put_float(call *self, uint32_t row, double result)
{
    self->out.floats[row] = result;
    return true;
}

/* GCC copies a whole decimal through the stack, and the load then waits for two narrow stores. */
static inline void decimal_store(decimal *to, decimal from)
{
    to->coefficient = from.coefficient;
    to->scale = from.scale;
    to->kind = from.kind;
}

static inline bool put_decimal(call *self, uint32_t row, decimal result)
{
    decimal_store(&self->out.decimals[row], result);
    return true;
}

static inline bool put_interval(call *self, uint32_t row, interval result)
{
    self->out.intervals[row] = result;
    return true;
}

/* Borrows the bytes, which are part of an argument or in self->memory. */
static inline bool put_slice(call *self, uint32_t row, slice result)
{
    self->out.strings[row] = string_borrow(result.data, result.size);
    return true;
}

/* Fails if the result's type cannot hold it. */
bool put_checked_int(call *self, uint32_t row, int128 result);
bool put_null(call *self, uint32_t row);
bool put_value(call *self, uint32_t row, const value *result);
/* A copy of what was written to call_scratch(). */
bool put_scratch(call *self, uint32_t row);

/* An empty buffer in which to build one row's string. */
static inline buffer *call_scratch(call *self)
{
    self->shared->scratch.size = 0;
    return &self->shared->scratch;
}

/* Fails if a string of this size would pass a limit. */
bool call_string_fits(call *self, size_t bytes);
/* Evaluates the expression that node->prepared is, for one row's elements. Fails if any does. */
bool call_evaluate(call *self, const batch *elements, arena *memory, column *out);
/* Records self->err against the row, and makes its result NULL so that no other error follows. */
void call_fail(call *self, uint32_t row);

static inline bool time_is_infinite(int64_t time)
{
    return time == TIME_MIN || time == TIME_MAX;
}

static inline int64_t floor_modulo(int64_t number, int64_t divisor)
{
    return (number % divisor + divisor) % divisor;
}

/* For functions whose second argument is a path. The result is a jsonb_path, or NULL. */
bool jsonb_prepare_path(expr *node, arena *memory, error *err);
const void *jsonb_path_of(call *self, uint32_t row);

bool fail_out_of_range(type_id type, error *err);
bool fail_division_by_zero(error *err);

/* Computes each row that needs a result. `compute` is inlined. */
static ALWAYS_INLINE void each_row(call *self, bool (*compute)(call *, uint32_t))
{
    const uint64_t *unwanted = self->out.nulls;
    if (unwanted)
        memset(self->out.values, 0, self->rows * type_width(self->out.type));
    for (uint32_t row = 0; row < self->rows; row++)
        if (!(unwanted && bitmap_get(unwanted, row)) && !compute(self, row))
            call_fail(self, row);
}

/* Defines a kernel by a body that computes `row` of `self`, or fills self->err and is false. */
#define ROW_KERNEL(name)                                                                           \
    static inline bool name##_row(call *self, uint32_t row);                                       \
    static void name(call *self)                                                                   \
    {                                                                                              \
        each_row(self, name##_row);                                                                \
    }                                                                                              \
    static inline bool name##_row(call *self, uint32_t row)

/* Runs a statement for each `row` with the first two arguments in `a` and `b`. There is a loop for
 * each shape, so that a constant stays in a register. */
#define EACH_PAIR(self, type, ...)                                                                 \
    do {                                                                                           \
        typedef type item_;                                                                        \
        const item_ *left_ = (self)->args[0].data.values, *right_ = (self)->args[1].data.values;   \
        const size_t rows_ = (self)->rows;                                                         \
        if (!(self)->args[1].mask) {                                                               \
            const item_ b = *right_;                                                               \
            for (size_t row = 0; row < rows_; row++) {                                             \
                const item_ a = left_[row];                                                        \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        } else if (!(self)->args[0].mask) {                                                        \
            const item_ a = *left_;                                                                \
            for (size_t row = 0; row < rows_; row++) {                                             \
                const item_ b = right_[row];                                                       \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        } else {                                                                                   \
            for (size_t row = 0; row < rows_; row++) {                                             \
                const item_ a = left_[row], b = right_[row];                                       \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    } while (0)
