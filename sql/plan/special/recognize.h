/* MATCH_RECOGNIZE: finds runs of rows that fit a pattern, within each partition.
 *
 * The operands are the partition keys, then whatever is sorted by or read. Conditions and measures
 * see a wider row: the operands, then the `lags`. For each match the node gives the keys and the
 * values of `measured`, from which a projection works the measures out. */
#pragma once

#include "sql/parse/ast_recognize.h"
#include "sql/plan/bind.h"

/* A set of variables fits in a word. */
#define MAX_PATTERN_VARIABLES 32
/* With every quantifier written out. */
#define MAX_PATTERN_INSTRUCTIONS 10000
#define MAX_PREV_OFFSET 1000

typedef uint32_t variable_set;
#define ALL_VARIABLES UINT32_MAX

typedef enum {
    PATTERN_TAKE,   /* maps the next row to `variable`, if its condition holds */
    PATTERN_BRANCH, /* goes on at `next`, and at `otherwise` if that leads to no match */
    PATTERN_JUMP,
    PATTERN_ACCEPT,
} pattern_opcode;

typedef struct {
    pattern_opcode opcode;
    uint32_t variable, next, otherwise;
    /* For a branch whose outcome depends only on the row that it stands at, and not on the rows
     * taken so far: a bit of its own, under which to remember that. Else 0. */
    uint64_t memo;
} pattern_instruction;

typedef enum {
    REFERENCE_PRESENT, /* the row that is being tried */
    REFERENCE_FIRST,
    REFERENCE_LAST,
    REFERENCE_COUNT,
    REFERENCE_SUM,
    REFERENCE_MIN,
    REFERENCE_MAX,
    REFERENCE_CLASSIFIER,
    REFERENCE_MATCH_NUMBER,
} reference_kind;

#define NO_COLUMN_READ UINT32_MAX

/* A value that is read from the rows of a match that are mapped to some variables. */
typedef struct {
    reference_kind kind;
    variable_set variables;
    uint32_t column; /* of the wide row; or NO_COLUMN_READ, as for count(*) */
    uint32_t offset; /* of FIRST and LAST, among those rows */
    uint32_t back;   /* the offset of a PREV around it, for which `column` is one of the lags */
    sql_type type;
} match_reference;

typedef VECTOR(match_reference) reference_list;

/* An operand as it was some rows earlier in the partition. */
typedef struct {
    uint32_t operand, back;
} pattern_lag;

typedef struct {
    const char *name;
    reference_list references;
    const expr *condition; /* over `references`; NULL if any row will do */
    const expr *of_row;    /* those of its terms that read only the wide row, over that; or NULL */
    bool reads_match;      /* whether it has other terms */
} pattern_variable;

typedef enum {
    ORDERED_AT_END,     /* once all rows are in */
    ORDERED_BY_TIME,    /* as the watermark passes the first key */
    ORDERED_BY_ARRIVAL, /* as the rows come */
} pattern_ordering;

typedef struct {
    uint32_t key_count;
    sort_key_list order; /* over the operands */
    int order_position;
    pattern_ordering ordering;
    int64_t time_lag_us;
    VECTOR(pattern_lag) lags;

    VECTOR(pattern_variable) variables;
    VECTOR(pattern_instruction) program;
    variable_set openers; /* those that can take the first row of a match */
    bool matches_empty;
    /* A match's last row is less than this after its first. 0 if there is no bound. */
    int64_t within_us;
    match_skip skip;
    variable_set skip_to;
    const char *skip_name;

    reference_list measured;
    bool numbers_matches;
} recognition;

extern const special_kind recognize_kind;

plan_node *bind_match_recognize(planner *self, const ast_from *call, scope *names);

/* The rest is shared by the files that bind it. */

typedef struct {
    const char *name;
    variable_set members;
} variable_name;

typedef struct {
    planner *planner;
    recognition *made;
    scope input;
    expr_list operands;
    VECTOR(variable_name) names; /* the variables in their order, then the subsets */
} recognition_binder;

/* Finds the pattern's variables. */
bool pattern_declare(recognition_binder *self, const ast_pattern *pattern);
/* The variables that a name stands for. 0, with the error, if it is unknown. */
variable_set pattern_resolve(recognition_binder *self, const char *name, int position);
/* Writes the program, once the conditions are bound. */
bool pattern_compile(recognition_binder *self, const ast_pattern *pattern);

/* The number of the operand that is equal to it, added if there is none. */
uint32_t pattern_operand(recognition_binder *self, const expr *item);
/* Binds an expression over `references`, to which it adds. `defined` is the variable whose
 * condition it is, or 0 for a measure. */
const expr *pattern_bind_expr(recognition_binder *self, const ast_expr *syntax,
                              variable_set defined, reference_list *references);
