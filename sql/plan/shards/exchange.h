/* A plan that reads shards is cut into stages, each a plan of its own that runs in one place or in
 * every shard of a group. An exchange is an input that takes the rows of an earlier stage. */
#pragma once

#include "sql/plan/plan.h"

/* The partitions of relations that are sharded alike; or one place, if `count` is 0. */
typedef struct {
    uint32_t count;
    const char *agent; /* see `sharding` */
} shard_group;

struct exchange {
    const plan *origin;
    uint32_t stage; /* of the origin, from 1; what a stage reads has lower numbers */
    shard_group from, to;
    expr_list keys;    /* over the origin's rows; they choose the shard in `to` */
    bool is_broadcast; /* each shard takes all rows instead */
};

static inline shard_group shard_group_of(const relation *whole)
{
    return (shard_group){whole->sharding.count, whole->sharding.agent};
}

/* How many copies of the origin run. */
static inline uint32_t exchange_writers(const exchange *self)
{
    return MAX(self->from.count, 1);
}

/* Into how many parts each of those divides its rows. */
static inline uint32_t exchange_routes(const exchange *self)
{
    return self->is_broadcast ? 1 : MAX(self->to.count, 1);
}

/* Appends its line of EXPLAIN. */
void exchange_explain(const exchange *self, buffer *line);

typedef struct {
    plan *last;
    VECTOR(const exchange *) exchanges; /* by stage */
} staged_plan;
