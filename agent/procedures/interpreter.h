/* Carries out routines (sql/procedure/routine.h), in a transaction that the caller begins and ends.
 */
#pragma once

#include "agent/procedures/store.h"
#include "sql/procedure/routine.h"

/* Hears of RAISE NOTICE and its like. */
typedef void notice_handler(void *context, const char *level, const error *notice);

/* Where an error arose. */
typedef struct {
    const routine *within; /* NULL until one has */
    int line;              /* or 0 */
    bool was_raised;       /* by RAISE, and so in the user's own words */
} failure_site;

typedef struct {
    store *data;
    error *err;
    failure_site site;
    notice_handler *on_notice; /* or NULL */
    void *context;
    row_buffer *result; /* takes what a client's CALL gives */

    VECTOR(arena *) arenas; /* one for each step that is under way, from the outermost */
    size_t depth;
    const step *jump;    /* that an EXIT or a CONTINUE is on its way to */
    const error *caught; /* by the innermost handler that is running */
} interpreter;

/* Between transactions: lets go of what the last statements left, such as rows and indexes. */
void interpreter_rest(interpreter *self);
void interpreter_free(interpreter *self);

/* After a failure the caller undoes what was written. */
bool interpreter_run(interpreter *self, routine *called);
/* A trigger's action, for some of the rows of its source: an event, a change, or an atomic batch.
 * They have the action's `event_fields` first. */
bool interpreter_fire(interpreter *self, routine *action, const batch *rows, row_range some);
/* Whether a trigger is for that kind of change. */
bool interpreter_is_wanted(const routine *action, const batch *rows, uint32_t row);
/* "in procedure move, line 4"; or NULL if the site says nothing. */
const char *interpreter_describe_site(const interpreter *self, arena *memory);
