/* Binds the functions of stream_operators.h, and holds what they have in common. */
#pragma once

#include "sql/plan/bind.h"
#include "sql/plan/special/stream_operators.h"

plan_node *bind_bsort(planner *self, const ast_from *call, scope *names);
plan_node *bind_on_change(planner *self, const ast_from *call, scope *names);
plan_node *bind_on_silence(planner *self, const ast_from *call, scope *names);
plan_node *bind_resample(planner *self, const ast_from *call, scope *names);

/* A relation argument, with the operands that have been bound over it. */
typedef struct {
    const char *function; /* for messages */
    plan_node *node;
    scope names;
    expr_list operands;
} stream_argument;

/* Checks that the call has `count` plain arguments after its relations. */
bool stream_check_arguments(planner *self, const ast_from *call, size_t count, const char *usage);
/* Finds the named argument `name`, or NULL, and refuses any other. `name` may be NULL. */
bool stream_find_option(planner *self, const ast_from *call, const char *name, const char *usage,
                        const ast_expr **found);

/* Binds the relation, and its keys as the first operands. */
bool stream_bind_argument(planner *self, const char *function_name, const ast_from *syntax,
                          stream_argument *out);
/* Each of these adds an operand. */
const expr *stream_bind_operand(planner *self, stream_argument *input, const ast_expr *syntax);
bool stream_bind_time(planner *self, stream_argument *input, const ast_expr *syntax,
                      time_operand *out);
/* A constant interval of a fixed length, which is at least `least_us`: 0 or 1. */
bool stream_bind_length(planner *self, const char *what, const ast_expr *syntax, int64_t least_us,
                        int64_t *length_us);

/* A node that carries the columns of `input`, for node_make() once it is complete. */
plan_node stream_node(planner *self, const ast_from *call, const special_kind *kind, void *settings,
                      const stream_argument *input);
/* Adds a column to such a node, and returns an expression for it. */
const expr *stream_add_column(planner *self, plan_node *shape, field added);
/* Adds a copy of the time operand, for which the names of that column then stand. */
void stream_add_time_copy(planner *self, plan_node *shape, stream_argument *input,
                          const time_operand *time);
/* Gives a column of the output a name, in the input's range. */
void stream_name_column(planner *self, stream_argument *input, const char *name, const expr *item);

/* For make_continuous: refuses an input that is not a stream. */
bool stream_check_input(planner *self, const char *function_name, const plan_node *node,
                        const plan_node *input);
/* Refuses a time that no watermark bounds, with `other_way` at the end of the message, and
 * otherwise notes its lag. */
bool stream_check_time(planner *self, const char *function_name, const plan_node *input,
                       time_operand *time, const char *other_way);

/* For EXPLAIN. */
void stream_explain_keys(const plan_node *input, uint32_t key_count, buffer *line);
void stream_explain_length(const char *before, int64_t length_us, buffer *line);
