/* Binds a statement's names and types against a catalog, and chooses its operators. Does no I/O.
 * The same statement and relations always give the same plan, which stored views rely on. */
#pragma once

#include "base/calendar.h"
#include "base/catalog.h"
#include "sql/parse/parser.h"
#include "sql/plan/plan.h"
#include "sql/plan/session_facts.h"

enum { VARIABLE_NONE = -1, VARIABLE_MISUSED = -2 };

/* The names that a procedure has for its parameters. */
typedef struct {
    /* The parameter's index, or one of the above; the second with an error. */
    int (*find)(void *context, const ast_expr *name, error *err);
    void *context;
} variable_names;

/* The values of $1, $2... One of TYPE_UNKNOWN is treated as a quoted literal. */
typedef struct {
    const sql_type *types;
    const value *values;
    uint32_t count;
    /* What now() is in a clause that is worked out once, such as SINCE. With 0 it is refused. */
    int64_t now_us;
    /* Under SUPPOSE a plan is finite and probes no table, and a mirror may be written. */
    bool is_supposed;
    /* If set, the plan reads the values from there when it runs, and can be run again. */
    late_parameters *late;
    /* If set, the statement is only being described, and `values` is not read. For each parameter
     * of TYPE_UNKNOWN this gets the type that its uses ask for. */
    type_id *inferred;
    const time_zone *zone; /* the session's; NULL for UTC */
    uint64_t user_id;      /* who must have the rights on all that the statement's own text names */
    session_facts *session; /* NULL where the plan outlives it */
    /* Only in a procedure, which may use windows, and where a stream stands for a batch. */
    const variable_names *variables;
    schema wanted; /* of a query: the types for the first columns, if they are bare literals */
} parameters;

/* A SELECT or VALUES, pull or push. */
plan *plan_query(const statement *query, const catalog *relations, parameters given, arena *memory,
                 error *err);

typedef enum { WRITE_FAIL, WRITE_SKIP, WRITE_REPLACE } write_conflict;

/* INSERT, UPSERT, UPDATE and DELETE are all a finite plan whose signed rows, in the target's
 * columns and types, are written in one commit. The writer checks NOT NULL. For a target with
 * history they are edits, in its timeline's columns, and all deletes are applied first. */
typedef struct {
    const relation *target;
    plan *rows;
    /* For an INSERT, an UPSERT or an ERASE on a sharded relation: the rows that are parted among
     * the shards. This is `rows` itself, unless that joins them to the target as a batch. Else
     * NULL. */
    plan *proposed;
    write_conflict on_conflict;
    const bool *unchanged; /* for UPSERT: the columns that it does not name; or NULL */
    bool deletes;          /* for DELETE: the rows come as inserts, and the writer deletes them */
    bool erases; /* for ERASE: the rows have only the key's columns, and none comes twice */
    /* For RETURNING: its columns, or NULL; and their values, over a row of the target. */
    const schema *returning;
    expr_list returned;
} write_plan;

write_plan *plan_write(const statement *write, const catalog *relations, parameters given,
                       arena *memory, error *err);

/* Completes the definition of a new view from its `query`, `kind` and `options`: its schema, its
 * `inputs`, `since_now`, whether it is durable, and its key. `column_names` renames the first
 * columns. `key_names` is the declared PRIMARY KEY, if any, under which the last row to arrive
 * wins; without one the key follows from the query, or the view is a bag. A query that cannot run
 * continuously as that kind of relation is refused, with the reason. The first of the `inputs` is
 * the one that the view goes with by default. Error positions count within `query`. */
bool plan_define_view(relation *view, const catalog *relations, identifier_list column_names,
                      identifier_list key_names, error *err);

/* Whether the result of a plain view depends on that column of a relation. */
bool plan_plain_view_reads(const relation *view, const catalog *relations, uint64_t relation_id,
                           uint32_t column_id);

/* The plan of a stream or CTable view that is defined. Its output has the view's columns, in order.
 */
plan *plan_view(const relation *view, arena *memory, error *err);
/* The finite plan of a RHYTHM view for one interval. plan_view() gives that for its origin. */
plan *plan_view_interval(const relation *view, period valid, arena *memory, error *err);
/* For SUPPOSE: a finite plan of a view's rows at that time, or of a RHYTHM view's interval. */
plan *plan_view_supposed(const relation *view, period valid, int64_t now_us, arena *memory,
                         error *err);
/* Whether no two rows of a plan of the view can share the view's key. */
bool plan_proves_key(const plan *rows, const relation *view, arena *memory);
/* Whether a view may read its inputs' periods other than in FOR clauses. */
bool plan_view_reads_periods(const relation *view, arena *memory);

/* A constant expression, such as a DEFAULT, assigned to `type`. */
bool plan_constant(const ast_expr *constant, sql_type type, arena *memory, value *out, error *err);
/* The same, where it may use parameters, now() and the session. `clause_name` is for messages. */
bool plan_value(const ast_expr *constant, sql_type type, const char *clause_name,
                const catalog *relations, parameters given, arena *memory, value *out, error *err);

/* A line for each operator, indented, parents first. `describe`, unless NULL, may append to the
 * line of each node. */
typedef void plan_annotator(void *context, const plan_node *node, buffer *line);
void plan_explain(const plan *self, plan_annotator *describe, void *context, buffer *out);
