/* What the joins share: trying pairs of rows against the rest of the condition, and putting the
 * output together. A pair for which the condition fails is rejected. It is not given, but it counts
 * as a match, so that no row of NULLs stands in for it. */
#pragma once

#include "agent/operators/operator.h"

typedef struct {
    join_kind kind;
    const expr *condition;
    const uint32_t *output;
    schema joined; /* the left columns, then the right ones */
    uint32_t left_width;
} join_spec;

join_spec join_spec_new(const stage *owner, join_kind kind, const schema *right,
                        const expr *condition, const uint32_t *output);

typedef enum { PAIR_APART, PAIR_JOINED, PAIR_FAILED } pair_verdict;

/* A pair_verdict for each row of a batch in the joined schema. NULL if the pipeline stops. */
uint8_t *join_judge(stage *owner, const join_spec *spec, const batch *pairs);

/* A left batch whose matches come in parts. */
typedef struct {
    const batch *left;
    uint32_t settled;   /* the rows before this one have matched, or never will */
    uint32_t unmatched; /* of those, how many did not */
} join_probe;

/* Pair i is left row `left_rows[i]` with row i of `right`. Left rows never go down. */
typedef struct {
    const uint32_t *left_rows;
    const column *right;
    uint32_t count;
    bool last;
    /* For a full join: matched[right_rows[i]] is set if pair i is a match. */
    const uint32_t *right_rows;
    bool *matched;
} join_part;

/* Emits the pairs that join and, in an outer join, the left rows without any, in their order. */
bool join_emit_part(stage *owner, const join_spec *spec, join_probe *probe, join_part part);
