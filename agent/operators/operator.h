/* What an operator implements, and what the pipeline does for it.
 *
 * A stage is a plan node, running. An operator's state is a struct that begins with its `stage`. To
 * add one, write an operator_kind in a file of its own and give it a row in operator_table.c.
 *
 * Batches flow from the scans to the root by nested calls. A watermark that moves travels on even
 * if no rows do. Results that can change later have no watermark.
 *
 * An operator whose output can be large sets `pending`, and gives one batch for each resume() until
 * it clears it. A continuous plan drains it at once. In a finite plan the call's arena may be reset
 * in between, and no push or resume may give more than one batch that has rows. */
#pragma once

#include "agent/operators/pipeline.h"

typedef enum { SIDE_LEFT, SIDE_RIGHT } input_side;

/* What the stages of a pipeline share. */
typedef struct {
    const plan *plan;
    const input_binding *bindings;
    const value *slots;
    pipeline_host host;
    arena *lasting; /* lives as long as the pipeline */
    pipeline_stats statistics;
    pipeline_call call; /* the one in progress */
} pipeline_context;

typedef struct stage stage;

/* Any of the functions may be NULL where there is nothing to do. */
typedef struct {
    size_t size; /* of the struct that begins with the stage; it starts zeroed */
    void (*init)(stage *self);
    void (*release)(stage *self);
    /* Parents are started before their inputs. */
    bool (*start)(stage *self);
    bool (*push)(stage *self, input_side side, const batch *rows);
    /* Takes only the listed rows, and so spares a filter the copying. */
    bool (*push_selected)(stage *self, const batch *rows, const uint32_t *selected, uint32_t count);
    /* All inputs have ended. Gives nothing itself, but may set `pending`. */
    void (*finish)(stage *self);
    bool (*resume)(stage *self);
    /* For operators that go by the clock: the earliest time at which tick() has work, or TIME_MAX.
     * It must be cheap. See pipeline_tick(). */
    int64_t (*wake_time)(const stage *self);
    bool (*tick)(stage *self, int64_t now_us);
    /* See pipeline_close_windows(). Only for a kind that has tick(). */
    bool (*close_windows)(stage *self);
    void (*save)(const stage *self, state_writer *out);
    void (*load)(stage *self, state_reader *in);
} operator_kind;

struct stage {
    const operator_kind *kind;
    const plan_node *node;
    pipeline_context *context;
    stage *parent; /* NULL at the root */
    input_side side;
    stage *inputs[2];

    int64_t watermark_us; /* of the output */
    uint64_t rows_given;
    uint64_t pairs_tried; /* against a join's condition, since the pipeline was made */
    bool pending;
    bool finishing; /* it ends once nothing is pending */
    bool ended;     /* it gives no more, and takes no more */
    arena *held;
};

const operator_kind *operator_for(const plan_node *node, const plan *whole);

static inline arena *stage_memory(const stage *self)
{
    return self->context->call.memory;
}

/* Where the stage's state counts its bytes. */
static inline size_t *stage_meter(const stage *self)
{
    return &self->context->statistics.state_bytes;
}

static inline bool stage_is_continuous(const stage *self)
{
    return self->context->plan->continuous;
}

/* A batch of the stage's schema, of inserts, whose columns the caller fills in. */
batch *stage_output(const stage *self, const batch_header *header, uint32_t rows);
/* The same, with the header, signs and `behind` of the listed rows of `input`; of all its rows if
 * the list is NULL. */
batch *stage_output_for(const stage *self, const batch *input, const uint32_t *rows,
                        uint32_t count);

/* Hands rows to the parent or the host. */
bool stage_emit(stage *self, const batch *rows);
bool stage_emit_selected(stage *self, const batch *rows, const uint32_t *selected, uint32_t count);
/* Hands on a header, and so its watermark, without rows. */
bool stage_emit_nothing(stage *self, const batch_header *header);

/* Makes a pushed batch, and `count` columns as long as it, last until the stage is no longer
 * pending, which it now is. */
const batch *stage_hold(stage *self, const batch *rows, column *columns, uint32_t count);
/* Gives a part of the answer to a held batch. Only the last one moves the watermark. */
bool stage_emit_part(stage *self, batch *part, bool last);

evaluation stage_evaluation(const stage *self);
/* Each row's first failure, or NULL. NULL if no row has one. */
const error **failures_by_row(const evaluation *outcome, uint32_t rows);
/* Tells the host of a row that goes no further, unless it is a delete: its insert was told of. */
void stage_reject(stage *self, const batch *rows, uint32_t row, const char *reason);
/* Counts and rejects a row that failed. False if that stops the pipeline. */
bool stage_fail_row(stage *self, const batch *rows, uint32_t row, const error *cause);
/* The same for each failure of an evaluation over `rows`, once a row and in their order. Lists the
 * other rows in *kept, unless that is NULL. */
bool stage_fail_rows(stage *self, const batch *rows, const evaluation *outcome, uint32_t **kept,
                     uint32_t *kept_count);
/* A column for each expression. Rows that fail are rejected, and left out of the columns and of
 * *rows. NULL if that stops the pipeline. */
column *stage_evaluate(stage *self, const expr_list *expressions, const batch **rows);
/* Emits the rows of a result that have no failure in `outcome`, and rejects the others. */
bool stage_emit_checked(stage *self, const batch *rows, const evaluation *outcome);

/* Nameless fields of the expressions' types. */
schema schema_of_expressions(const expr_list *expressions, arena *memory);
