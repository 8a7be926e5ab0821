/* What the parts that plan a routine share. Private to this folder. */
#pragma once

#include "sql/procedure/library.h"

#define SQLSTATE_ASSIGNMENT "22005"
#define SQLSTATE_BAD_ROUTINE "42P13"

typedef struct {
    const char *name;
    uint32_t variable;
} record_field;

typedef VECTOR(record_field) record_field_list;

/* A variable with fields. Unless it is fixed, it has those of the last query that was written into
 * it above in the text. A name and a type keep their variable from one query to the next. */
typedef struct {
    record_field_list fields, all;
    bool is_fixed;
    uint32_t filled_at_depth; /* of the steps that gave it `fields` */
    bool is_in_doubt;         /* those steps are over, and may not have run */
    bool is_open;             /* its fields need no qualifier */
} record;

/* One declaration, and through `outer` all that are in scope with it. */
typedef struct declared {
    const struct declared *outer;
    const char *label; /* of its block, or NULL */
    const char *name;
    uint32_t variable;
    record *fields; /* NULL unless it is a record */
    bool is_constant;
} declared;

/* A block or a loop that is being planned. */
typedef struct enclosing {
    const struct enclosing *outer;
    const step *subject;
    const char *label;
} enclosing;

typedef struct {
    library *routines;
    routine *made;
    arena *memory;
    error *err;
    const parameters *client; /* for the arguments of a client's CALL; else NULL */
    const declared *names;
    const enclosing *around;
    uint32_t depth; /* of nested lists of steps */
    bool is_in_handler;
} compiler;

static inline void *compiler_failed_at(compiler *self, int position)
{
    if (!self->err->position)
        self->err->position = position;
    return NULL;
}

/* Fills the error, and is NULL or false. */
#define compiler_fail(self, position, ...)                                                         \
    (error_fill((self)->err, __VA_ARGS__), compiler_failed_at(self, position))

/* names.c */

uint32_t variable_add(compiler *self, const char *name, sql_type type);
/* Brings a name into scope, until the caller puts `self->names` back. */
declared *declare(compiler *self, const char *label, const char *name);
uint32_t declare_variable(compiler *self, const char *label, const char *name, sql_type type);
record *declare_record(compiler *self, const char *label, const char *name, const schema *fields);
/* What a DECLARE or a list of parameters says. `block` is the scope around those. */
const declared *declare_written(compiler *self, const char *label, const ast_declaration *written,
                                const declared *block);
/* After a list of steps, such as a branch. */
void names_leave_steps(compiler *self);
/* As variable_names.find. */
int names_find(compiler *self, const ast_expr *name, error *err);
/* The record of that name, or NULL. */
record *names_find_record(const compiler *self, const char *name);
/* The variables that take a row. A record gets `gives` for its fields, unless that is NULL. */
bool names_find_targets(compiler *self, const ast_into *into, const schema *gives,
                        variable_list *targets);
schema names_types_of(const compiler *self, variable_list variables);

/* records.c */

/* The fields, if the item is `rec` or `rec.*`; else none. */
ast_expr_list record_fields(compiler *self, const ast_expr *item);
/* Anything but a record stays as it is. */
ast_expr *record_as_text(compiler *self, ast_expr *item);
/* Writes out NEW.*, `rec IS NULL` and their like, in a select list or in VALUES. */
const statement *records_expand(compiler *self, const statement *tree);

/* statements.c */

/* `wanted` has the types of the first values, and leaves any others as they are. */
routine_sql *compile_sql(compiler *self, const statement *tree, schema wanted, int position);
routine_sql *compile_values(compiler *self, ast_expr_list values, schema wanted, int position);
routine_sql *compile_value(compiler *self, ast_expr *item, sql_type type);
/* Makes the statement's values its first columns, in those types. */
bool convert_values(compiler *self, routine_sql *sql, schema types, int position);
/* As an assignment does in PL/pgSQL: by way of text, if there is no cast. */
const expr *convert_value(compiler *self, const expr *item, sql_type type, int position);

/* uses.c */

bool use_relation(compiler *self, const relation *subject, bool is_written, int position);
bool use_plan(compiler *self, const plan *rows, int position);
/* Plans a procedure or a window's trigger that this routine runs, and takes on what that uses. */
routine *use_routine(compiler *self, const relation *definition, int position);

/* routes.c */

/* Each takes the routine's route from there, if it has none yet. */
void route_by_sql(compiler *self, const routine_sql *sql);
void route_by_call(compiler *self, const step *call);
/* Fails if a trigger's events are in other shards than the rows that it uses. */
bool route_check_trigger(compiler *self);

/* steps.c */

step *step_add(compiler *self, step_list *list, step_kind kind, const ast_step *syntax);
bool compile_step(compiler *self, const ast_step *syntax, step_list *list);

/* calls.c, merge.c, headings.c */

bool compile_call(compiler *self, const ast_step *syntax, step_list *list);
bool compile_merge(compiler *self, const ast_step *syntax, step_list *list);
bool compile_procedure(compiler *self);
bool compile_trigger(compiler *self);
void declare_fixed_variables(compiler *self);
