/* Window functions that share a PARTITION BY and an ORDER BY, and top-N.
 *
 * The operands are the partition's keys, the sort keys, and then the calls' arguments. The added
 * columns are `copies` and then the calls' results.
 *
 * Rows that tie in the sort keys go by their contents if the input retracts. Otherwise they go by
 * arrival, or against it if the first key is a timestamp that descends. */
#pragma once

#include "sql/plan/planning.h"

#define OVER_NO_OPERAND UINT32_MAX
#define OVER_NO_LIMIT (-1)
/* Offsets in rows are cut to this, so that sums of positions do not overflow. */
#define OVER_MAX_ROWS (INT64_C(1) << 60)

typedef enum {
    BOUND_NONE,  /* the partition's edge */
    BOUND_ROWS,  /* so many `rows` after the current one */
    BOUND_PEERS, /* the rows that tie with it */
    BOUND_RANGE, /* the rows whose only sort key is `offset` from its own */
} bound_kind;

typedef struct {
    bound_kind kind;
    int64_t rows;
    value offset; /* not negative; an interval for dates and times, else in the key's layout */
    bool precedes;
} frame_bound;

typedef enum {
    OVER_ROW_NUMBER,
    OVER_RANK,
    OVER_DENSE_RANK,
    OVER_PERCENT_RANK,
    OVER_CUME_DIST,
    OVER_NTILE,
    OVER_NTH_VALUE, /* also first_value; and lag and lead, whose frames are of one row */
    OVER_LAST_VALUE,
    OVER_AGGREGATE,
} over_function;

/* The frame holds every row that the result depends on, whatever the function. */
typedef struct {
    const char *name;
    over_function function;
    sql_type type;
    frame_bound start, end;
    uint32_t argument; /* NULL in the rows that a FILTER leaves out */
    uint32_t fallback; /* the current row's value for when the frame has no such row */
    int64_t number;    /* of ntile and nth_value */
    aggregate_call aggregate;
} over_call;

typedef enum {
    OVER_AT_END,     /* a finite plan */
    OVER_CLOSED,     /* each partition once, when the watermark closes it */
    OVER_CHANGES,    /* the differences after each batch; closed partitions are forgotten */
    OVER_BY_TIME,    /* each row once, when the watermark has passed it and its frames are whole */
    OVER_BY_ARRIVAL, /* each row once, as soon as its frames are whole */
} over_mode;

/* A partition takes no rows once the watermark is `delay_us` past this key of it. */
typedef struct {
    uint32_t operand;
    int64_t delay_us;
} closing_key;

typedef struct {
    uint32_t partition_keys;
    sort_key_list order;
    VECTOR(over_call) calls;
    over_mode mode;
    VECTOR(closing_key) closing;
    VECTOR(uint32_t) copies; /* operands that stay event times, where the carried columns do not */
    int64_t time_lag_us;     /* of the first sort key, or the least of the closing keys */

    /* Top-N gives only the rows numbered after `offset` and up to `limit`. Its one call is
     * row_number or rank, and is dropped if nothing reads it. */
    int64_t offset, limit;
    bool keeps_ties; /* it numbers by rank */
} over_settings;

extern const special_kind over_special;

static inline over_settings *over_settings_of(const plan_node *node)
{
    return node->special.settings;
}

/* How far past a row's time its frames reach, at most. */
int64_t over_time_ahead_us(const over_settings *self);
/* The same before it, or TIME_MAX if time alone does not bound them. */
int64_t over_time_behind_us(const over_settings *self);
/* How many rows after the current one its frames need. */
int64_t over_rows_ahead(const over_settings *self);

/* `input` gives `operands` operands, and then the columns to carry. */
plan_node *over_node(planner *self, plan_node *input, uint32_t operands, over_settings *settings,
                     int position);

/* Top-N in place of a PLAN_LIMIT and the PLAN_SORT beneath it. */
plan_node *top_of_sort(planner *self, const plan_node *limit);

/* A pass, before make_continuous(). Finds top-N in filters on row_number and rank, and in ORDER BY
 * with LIMIT over rows that are followed as they change. */
plan_node *find_top_n(planner *self, plan_node *root);
