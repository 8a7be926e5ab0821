/* Decides where a statement's plan runs, and gets it ready to. */
#pragma once

#include "agent/gateway/statements.h"

typedef enum { PLACED_HERE, PLACED_ELSEWHERE, PLACED_FAILED } placement;

/* PLACED_ELSEWHERE if the request has been handed on: to the agent that should run the plan, or to
 * a wait for a census or a mirror, after which it is handled again from the start. `target` is the
 * relation that it writes, or NULL. */
placement place_plan(request *asked, const invocation *call, const plan *source,
                     const relation *target);

/* Two of its steps, for a plan that is no statement's last. The first is for a plan that will run
 * in that partition, or in several if it is NULL, and has it see its transaction's writes. The
 * second waits for what it needs to run in this one. */
placement place_reads(request *asked, const invocation *call, const plan *source,
                      const char *partition_name);
placement place_here(request *asked, const invocation *call, const plan *source);

bool plan_reads_census(const plan *source);
