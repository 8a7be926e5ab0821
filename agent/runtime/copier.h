/* Keeps cached copies of another agent's CTables: of one table, or of all the mirrors of one source
 * that this agent reads. It applies whole commits, in order and across those tables (promise 6),
 * and a snapshot as one commit that changes only what differs. */
#pragma once

#include "agent/runtime/feed.h"

typedef struct copier copier;

/* The id of the source, or else of the table itself. */
uint64_t copier_group_of(const topic *copy);

copier *copier_new(partition *home, const peers *cluster, uint64_t group_id);
void copier_destroy(copier **self);

uint64_t copier_group_id(const copier *self);
/* Takes up the copies of its group that the partition has now. False if there are none. */
bool copier_find_copies(copier *self);
/* After that. Returns a deadline. */
int64_t copier_step(copier *self);
