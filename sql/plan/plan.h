/* A query as a tree of operators: what the planner makes and agent/operators runs. Continuous and
 * pull queries share it. A plan lives in an arena, and borrows the relations that it reads. */
#pragma once

#include "base/period.h"
#include "base/relation.h"
#include "sql/expr/expr.h"
#include "sql/plan/window_spec.h"

typedef enum {
    INPUT_EVENTS,    /* a stream's events, without end */
    INPUT_RETAINED,  /* the events that a stream holds now */
    INPUT_ROWS,      /* a CTable's rows; in a continuous plan, then its changes */
    INPUT_LOOKUP,    /* a CTable that a PLAN_LOOKUP probes; nothing is pushed */
    INPUT_WATERMARK, /* a stream's watermark, as the slot with this input's number */
    INPUT_VERSIONS,  /* what a timeline's history holds, superseded versions too; always finite */
} input_mode;

/* Which versions of a timeline are read. Constants are worked out when the query is planned. */
typedef struct {
    period valid;  /* PERIOD_ALL in a continuous plan, which filters */
    period system; /* unless `is_latest` */
    bool is_latest;
    /* With late parameters, the time of AS OF, for which `system` is only a stand-in. */
    const expr *system_instant;
    /* One row with a value for each of the table's key columns, if filters ask for one key. */
    const column *key;
    bool at_instant;   /* the plan takes them at one valid time */
    bool at_own_times; /* it joins each left row to those at that row's time */
} version_bounds;

typedef struct exchange exchange;

typedef struct {
    const relation *relation;
    input_mode mode;
    schema schema; /* only the columns that the plan reads, with the relation's column ids */
    version_bounds versions;  /* if the relation is a timeline */
    const exchange *exchange; /* if its rows are an earlier stage's; see shards/exchange.h */
    /* INPUT_RETAINED of rows that are handed to the plan: in a procedure the events that fired its
     * trigger, and in a write its `proposed` rows. */
    bool is_batch;
    bool is_target; /* a write finds here the rows that it changes */
} plan_input;

typedef enum {
    PLAN_SCAN,
    PLAN_VALUES,
    PLAN_FILTER,
    PLAN_PROJECT,
    PLAN_LOOKUP,
    PLAN_JOIN,
    PLAN_WINDOW,
    PLAN_AGGREGATE,
    PLAN_FIRST,
    PLAN_SORT,
    PLAN_LIMIT,
    PLAN_UPDATE,
    PLAN_SPECIAL,
} plan_kind;

typedef VECTOR(const expr *) expr_list;

typedef enum { JOIN_INNER, JOIN_LEFT, JOIN_FULL } join_kind;

/* Whether the rows of a side, 0 for the left, are given even if they have no match. */
static inline bool join_keeps_side(join_kind kind, uint32_t side)
{
    return kind == JOIN_FULL || (kind == JOIN_LEFT && side == 0);
}

#define MAX_JOIN_RANGES 2

/* An inequality that holds for each pair that a join gives. */
typedef struct {
    const expr *sides[2]; /* over the left row and over the right, in one layout */
    uint32_t lower;       /* the side whose value is the lesser */
    bool strict;
    bool null_is_open; /* a pair may also be given if either value is NULL */
} join_range;

typedef VECTOR(join_range) join_range_list;

typedef enum {
    AGGREGATE_COUNT_ROWS,
    AGGREGATE_COUNT,
    AGGREGATE_SUM,
    AGGREGATE_AVG,
    AGGREGATE_MIN,
    AGGREGATE_MAX,
    AGGREGATE_BOOL_AND,
    AGGREGATE_BOOL_OR,
    AGGREGATE_VAR_SAMP,
    AGGREGATE_VAR_POP,
    AGGREGATE_STDDEV_SAMP,
    AGGREGATE_STDDEV_POP,
    AGGREGATE_APPROX_DISTINCT,
    AGGREGATE_FIRST,
    AGGREGATE_LAST,
    AGGREGATE_STRING_AGG,
    AGGREGATE_JSONB_AGG,
    AGGREGATE_PERCENTILE_CONT,
    AGGREGATE_PERCENTILE_DISC,
    AGGREGATE_ARRAY_AGG,
} aggregate_kind;

typedef struct {
    aggregate_kind kind;
    const expr *argument; /* NULL for count(*) */
    const expr *filter;   /* or NULL */
    bool distinct;
    sql_type type; /* of the result, as in PostgreSQL: sum(bigint) and avg(integer) are numeric */
    /* For percentiles. A fraction that is NULL is NaN. */
    double fraction;
    bool descending;
} aggregate_call;

typedef enum {
    EMIT_AT_END,     /* once, when the input ends */
    EMIT_CHANGES,    /* after each batch, as inserts, updates and deletes */
    EMIT_CLOSED,     /* each window once, when the watermark reaches its end */
    EMIT_EACH_BATCH, /* the groups of each batch by itself, for a later stage to add up */
} emit_mode;

typedef struct {
    uint32_t column;
    bool descending, nulls_first;
} sort_key;

typedef VECTOR(sort_key) sort_key_list;

typedef struct plan_node plan_node;
typedef struct planner planner;

/* What a look-up makes of all the matches of one row. Its expressions read the joined row. */
typedef struct {
    plan_node *aggregate; /* has the calls and their schema; its keys and input mean nothing */
    bool first_only;      /* the calls see only the match that sorts first */
    expr_list order_values;
    sort_key_list order; /* of those */
} lookup_summary;

/* A kind of operator that the planner's passes need not look into. Each has a header in
 * sql/plan/special/ that says what it does, with the struct of its settings. */
typedef struct {
    /* Appends its line of EXPLAIN. */
    void (*explain)(const plan_node *node, buffer *line);
    /* Only in a continuous plan, once its inputs know whether they retract and which of their
     * columns are event times. Refuses, or returns the node with `retracts` set, or another node.
     */
    plan_node *(*make_continuous)(planner *self, plan_node *node);
    /* The watermark that closes all that it holds of events before `watermark_us`; may be NULL. */
    int64_t (*closing_watermark)(const plan_node *node, int64_t watermark_us);
    /* May be NULL. Takes out of `added` columns that are not `read`, and marks the others. */
    void (*drop_unread)(planner *self, plan_node *node, bool *read);
} special_kind;

/* What a special operator takes from one input: first its operands, which a projection has worked
 * out, and then any columns that it only carries to its output. Those may be pruned, so its
 * settings refer to operands alone. */
typedef struct {
    uint32_t operands;
    bool passes_filters;   /* a filter on the carried columns may be applied to the input instead */
    bool keeps_event_time; /* carried event times are still bounded, by the output's watermark */
    int64_t extra_lag_us;  /* added to their lag */
} special_input;

struct plan_node {
    plan_kind kind;
    schema schema;    /* of the output; column ids are 1, 2, 3... */
    plan_node *input; /* the left one, where there are two */
    plan_node *right; /* or NULL */
    bool retracts;    /* whether the output can hold deletes */
    int position;     /* of the clause that it comes from, for the planner's errors; or 0 */
    union {
        /* The columns of plan->inputs[input]. Each input has at most one scan. */
        struct {
            uint32_t input;
        } scan;

        /* Row after row of expressions that read no column. There may be no columns. */
        struct {
            expr_list cells;
            uint32_t rows;
            bool are_members; /* of an IN list: distinct, and equated with a column of a table */
        } values;

        struct {
            const expr *condition;
        } filter;

        struct {
            expr_list columns;
        } project;

        /* Joins each row to the rows that a CTable has at that moment. The joined row is the
         * input's columns and then plan->inputs[input]'s; `output` picks from it. A timeline
         * is probed by its key, with the instant at which a version is valid for _valid_from. */
        struct {
            join_kind kind;
            uint32_t input;
            column_list index;     /* the table's columns */
            expr_list keys;        /* for each of those, over the input, in that column's layout */
            const expr *condition; /* the rest, over the joined row; or NULL */
            uint32_t *output;
            /* If this is set, each row is given once, and `output` picks from its columns and then
             * the results of the calls. */
            lookup_summary *summary;
        } lookup;

        /* A hash join. With no keys or ranges every pair is tried. In a continuous plan either side
         * may change; otherwise all of the right side is pushed before the left. */
        struct {
            join_kind kind;
            expr_list left_keys, right_keys; /* pairwise in one layout */
            const expr *condition;           /* the rest, over left then right columns; or NULL */
            uint32_t *output;                /* picks from the same */
            join_range_list ranges; /* follow from the condition; a key is searched by them */
        } join;

        /* Each row once for each of its windows, earliest first, with window_start and window_end
         * after its columns. Only where no aggregate takes the windows over. */
        window_spec window;

        /* Gives the keys, then window_start and window_end if `windowed`, then the calls. Groups
         * come in an order that does not depend on batching or restarts. With no keys and no
         * window there is always one row.
         *
         * A windowed aggregate under EMIT_CHANGES takes rows until the watermark passes a window's
         * end by `allowed_lateness_us`, then forgets the window without deleting its rows. Under
         * EMIT_AT_END nothing is late. Under EMIT_CLOSED the output's watermark is the input's,
         * less the lag, rounded down to the latest window end. */
        struct {
            expr_list keys;
            VECTOR(aggregate_call) calls;
            emit_mode emit;
            bool windowed;
            window_spec window;
            int64_t allowed_lateness_us;
            /* For each key, its lag if it is an event time, and else TIME_MAX; or NULL. */
            const int64_t *key_lags_us;
        } aggregate;

        /* DISTINCT ON: for each key, the row that sorts first; of equals, the last to arrive. */
        struct {
            VECTOR(uint32_t) key_columns;
            sort_key_list order;
            emit_mode emit;
        } first;

        /* Stable. Finite plans only. */
        struct {
            sort_key_list order;
            int64_t keep; /* how many rows a limit above can want, or -1 */
        } sort;

        /* Never over deletes. */
        struct {
            int64_t offset;
            int64_t count; /* or -1 */
        } limit;

        /* For UPDATE and ON CONFLICT. The input is a row's old columns, its new columns, and a
         * boolean: true gives an update from old to new, and false an insert of new. It fails
         * if two updates agree in `once_by`, which are among the old columns. */
        struct {
            VECTOR(uint32_t) once_by; /* empty where no row can come twice */
            bool only_new;            /* gives an update as an insert of its new row */
        } update;

        /* Gives the left input's carried columns, then the right's, then `added`. */
        struct {
            const special_kind *kind;
            void *settings;
            special_input sides[2];
            schema added;
            /* Rows differ in the left input's key if `keeps_key`, together with `key_columns` of
             * `added`. With neither that nor `has_key`, equal rows may repeat. */
            bool has_key, keeps_key;
            VECTOR(uint32_t) key_columns;
            uint32_t key_operands; /* so many of the left input's first operands are in the key */
            const window_spec *closes; /* windows that wait in it for the watermark, or NULL */
            /* Whether the order of its output depends on how its two inputs interleave. */
            bool follows_arrival;
            /* For a union: the two inputs have no operands, and give the same columns, once. */
            bool overlays;
        } special;
    };
};

static inline bool plan_is_one_empty_row(const plan_node *node)
{
    return node->kind == PLAN_VALUES && node->values.rows == 1 && node->schema.count == 0;
}

/* Whether a PLAN_UPDATE gives that row's old half too. */
static inline bool plan_updates_row(const plan_node *node, const column *is_update, uint32_t row)
{
    return !node->update.only_new && is_update->bools[row] && !column_is_null(is_update, row);
}

typedef enum { SINCE_NOW, SINCE_START, SINCE_TIME } since_kind;

typedef struct {
    plan_node *root;
    /* In a finite plan, pushing each input whole and in this order is right for every join. */
    VECTOR(plan_input) inputs;
    bool continuous;
    const rhythm *rhythm;   /* if it is for one interval of a RHYTHM view */
    const exchange *output; /* if it is a view's stage, and not its last */

    /* For a push query: where its streams start. SINCE_TIME goes by arrival, except on a stream
     * with a watermark, where the planner turns it into SINCE_START and a filter on event time. */
    since_kind since;
    int64_t since_us;
    /* EMIT CHANGES: the cursor puts `_op` before the root's columns, gives an update as its new
     * row, and ends after `change_limit` such rows unless that is -1. */
    bool emits_changes;
    int64_t change_limit;

    /* The relations that a query's own text reads: a plain view, and not what that reads. */
    VECTOR(uint64_t) named_ids;
} plan;
