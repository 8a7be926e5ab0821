/* Decides where a statement's plan runs, and gets it ready to. */
#pragma once

#include "agent/gateway/statements.h"

typedef enum { PLACED_HERE, PLACED_ELSEWHERE, PLACED_FAILED } placement;

/* PLACED_ELSEWHERE if the request has been handed on: to the agent that should run the plan, or to
 * a wait for a census or a mirror, after which it is handled again from the start. `target` is the
 * relation that it writes, or NULL. */
placement place_plan(request *asked, const invocation *call, const plan *source,
                     const relation *target);

bool plan_reads_census(const plan *source);
