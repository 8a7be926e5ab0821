/* What the parts that run SQL statements share. */
#pragma once

#include "agent/gateway/plans/plan_cache.h"
#include "agent/gateway/request.h"
#include "sql/plan/planner.h"

/* A statement, parsed. All of it lives in `memory`, which goes to whatever runs it. */
typedef struct {
    const statement *tree;
    parameters given;
    /* If the cache has the plan for `tree`, one of these. */
    const plan *cached_query;
    const write_plan *cached_write;
    plan_loan *loan;
    arena *memory;
    bool wants_cursor; /* it came by `open` */
} invocation;

/* Each answers or defers the request, and takes the arena even if it fails. */
bool run_select(request *asked, invocation call);
bool run_show(request *asked, invocation call);
bool run_session_statement(request *asked, invocation call);
bool run_explain(request *asked, invocation call);
bool run_explain_stages(request *asked, invocation call, const relation *subject);
bool run_write(request *asked, invocation call);
bool run_call(request *asked, invocation call);

/* ADVANCE WATERMARK and CLOSE WINDOWS, which leave the arena to the caller. */
bool run_advance(request *asked, const invocation *call);
/* For run_write(), once it has a plan whose target is sharded. */
bool run_sharded_write(request *asked, invocation call, const write_plan *how);

/* The same for the rows of RETURNING, which are in the arena. */
bool open_returned(request *asked, invocation call, const batch *rows);
/* And for the lines of EXPLAIN; see plan_explain(). */
bool open_explanation(request *asked, invocation call, const plan *source, plan_annotator *describe,
                      void *context);

/* Fails if a write is being sent again, and so may have been made. */
bool check_first_attempt(request *asked);
void answer_count(request *asked, uint64_t count);
