/* A procedure or a trigger's action, planned: steps that agent/procedures carries out.
 *
 * A routine cannot call itself, even through others. So it has one set of variables, and its plans
 * read those in place, as their late parameters. It belongs to one thread. */
#pragma once

#include "sql/parse/ast_routine.h"
#include "sql/plan/planner.h"

typedef struct routine routine;
typedef struct step step;
typedef VECTOR(const step *) step_list;
typedef VECTOR(uint32_t) variable_list;

/* Every routine has these after its parameters. */
enum { VARIABLE_FOUND, VARIABLE_ROW_COUNT, VARIABLE_SQLSTATE, VARIABLE_SQLERRM };

typedef struct {
    const ast_expr *name;
    uint32_t variable;
} variable_use;

/* The statement looks for rows with that shard key, which must be the shard's. See confine.h. */
typedef struct {
    const relation *shard;
    expr_list key;
} shard_guard;

/* A query, a write, or some expressions as a query without FROM. */
typedef struct {
    const statement *tree;
    schema wanted;
    VECTOR(variable_use) uses;

    const plan *rows;
    const write_plan *write; /* or NULL */
    /* The plan has a variable's value built in, as for LIMIT n. See routine_plan_again(). */
    bool is_planned_each_time;
    VECTOR(shard_guard) guards;

    const schema *gives; /* NULL for a write without RETURNING */
    expr_list values;    /* over a row of that, in the types of where they go */
    bool needs_no_row;   /* the values read no column, and the plan need not run */

    VECTOR(routine *) fires; /* the triggers of the window that it writes */
    void *binding;           /* the executor's; it may live in the routine's memory */
} routine_sql;

typedef struct {
    routine_sql *condition; /* NULL after ELSE */
    step_list body;
} branch;

typedef struct {
    VECTOR(const char *) codes; /* none for OTHERS; one that ends in 000 stands for its class */
    step_list body;
} handler;

typedef enum {
    STEP_BLOCK, /* makes `targets` NULL, and runs `body` under `handlers` */
    STEP_ASSIGN,
    STEP_SQL,
    STEP_IF,
    STEP_LOOP,      /* while `sql`, if it has one */
    STEP_FOR_RANGE, /* `sql` gives the first, the last and the stride */
    STEP_FOR_QUERY,
    STEP_EXIT, /* from `jump` */
    STEP_CONTINUE,
    STEP_RETURN,
    STEP_GIVE,  /* adds the rows of `sql` to the result */
    STEP_RAISE, /* `sql` gives the format's values, and then the options that it has */
    STEP_CALL,  /* `sql` gives the callee's parameters, and `returned` goes to `targets` */
} step_kind;

struct step {
    step_kind kind;
    int line;
    routine_sql *sql;
    variable_list targets;
    step_list body;
    VECTOR(branch) branches;
    VECTOR(handler) handlers;
    const step *jump;
    routine *callee;
    expr_list returned;
    const ast_step *syntax;
};

typedef struct {
    const char *name;
    bool not_null;
    bool is_read; /* by any of the routine's SQL */
    buffer text;  /* holds its value, if that is a long string */
} variable;

/* What a routine does with a stream or a CTable, itself or through those that it calls or fires. */
typedef struct {
    const relation *subject;
    bool is_written;
    bool is_own; /* it does so itself */
} relation_use;

struct routine {
    const relation *definition; /* NULL for a client's CALL or DO */
    const ast_routine *syntax;
    ast_option_list options;
    arena *memory;
    const catalog *relations;
    uint64_t user_id; /* of a client's CALL or DO; a stored routine has all rights */
    uint32_t shard;   /* that it uses of each sharded relation */

    VECTOR(variable) variables;
    VECTOR(sql_type) types;
    VECTOR(value) values;
    late_parameters late;
    uint32_t parameter_count; /* the first variables */
    step_list body;

    /* The columns of OUT parameters or of RETURNS TABLE, and the variables for them; or NULL. */
    const schema *result;
    variable_list result_variables;
    bool returns_table;

    /* Of a trigger. Under FOR EACH ROW the variables from `first_event_variable` on are TG_OP, and
     * then NEW and OLD with `event_fields`. For a slide they are window_start and window_end. */
    const relation *source;
    schema event_fields;
    uint32_t first_event_variable, end_of_event_variables;

    VECTOR(relation_use) uses;
    /* The shard key that says where it runs, with column i for variable i; empty if its arguments,
     * or its event, do not give one. */
    expr_list route;
    const relation *batch_of; /* the stream that it reads as a batch, or NULL */
    const char *partition;    /* that has all it uses; NULL if it uses nothing */
    bool needs_snapshot;      /* it uses a history or retained events, which a commit cannot read */
    int64_t time_limit_us;    /* the longest that it or a callee asks for, or 0 */
    uint32_t depth;           /* of calls below it */
};

static inline value *routine_fixed(const routine *self, uint32_t which)
{
    return &self->values.items[self->parameter_count + which];
}

bool routine_writes(const routine *self);
/* NULL if it does not use that relation or a shard of it, or is NULL itself as it could not be
 * planned. */
const relation_use *routine_use_of(const routine *self, uint64_t relation_id);

/* One of the shards that it uses, or NULL if it uses unsharded relations or none. */
const relation *routine_shard(const routine *self);
/* For a client's CALL or DO that uses shards: the number of the one that it is to run in. */
bool routine_find_shard(const routine *call, arena *memory, uint32_t *number, error *err);

/* A copy of the statement, planned for the values that the variables have now. */
routine_sql *routine_plan_again(const routine *self, const routine_sql *sql, int64_t now_us,
                                arena *memory, error *err);

/* The SQLSTATE of a condition such as unique_violation, or the text itself if it is one; or NULL.
 */
const char *condition_code(const char *text);
