/* Functions that give a set of rows for each row of their arguments. */
#pragma once

#include "base/suggest.h"
#include "sql/expr/expr.h"

#define SET_MAX_OPERANDS 3
#define SET_MAX_COLUMNS 2

typedef struct set_function set_function;

typedef struct {
    const set_function *function;
    const expr *operands[SET_MAX_OPERANDS];
    uint32_t operand_count;
    sql_type types[SET_MAX_COLUMNS];
    const char *names[SET_MAX_COLUMNS]; /* NULL where the column takes the function's alias */
    uint32_t width;
    bool is_unique; /* no two rows of one set agree in the first column */
} set_call;

bool set_function_is_known(const char *name);
/* The names of its SET_MAX_COLUMNS columns, or NULL if it gives one or is not known. */
const char *const *set_function_fields(const char *name);
void set_functions_offer(suggestion *near);
bool set_call_resolve(const char *name, const expr *const *args, uint32_t count, set_call *out,
                      arena *memory, error *err);

/* How far one set has been read. It starts as zeros, and points to nothing. */
typedef struct {
    int64_t given;
    size_t offset;
    value last;
    bool has_ended;
} set_position;

typedef enum { SET_ROW, SET_END, SET_FAILED } set_status;

/* The next row for these operands, none of which is NULL. It may borrow from them or `memory`. */
set_status set_call_next(const set_call *self, const value *operands, set_position *position,
                         value *row, arena *memory, error *err);
