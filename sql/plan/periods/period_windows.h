/* TUMBLE, HOP and CUMULATE over a period: gives each row once for each window that its period
 * overlaps, and adds window_start and window_end. Its operands are the period's start and end. It
 * keeps no state, and its windows never close: a delete expands just as its insert did. */
#pragma once

#include "sql/plan/periods/periods.h"

/* A row whose period overlaps more fails. */
#define MAX_WINDOWS_PER_PERIOD 1000000
#define MAX_CONTINUOUS_WINDOWS_PER_PERIOD 100000

typedef struct {
    window_spec window;
    const char *period_name;
    bool of_version;
    bool bounded; /* by a FOR clause */
} period_windows;

extern const special_kind period_windows_kind;

/* `call` is the function in FROM, and `names` are those of `input`. The caller then fills in the
 * settings' `window`. */
plan_node *period_windows_node(planner *self, const ast_from *call, plan_node *input,
                               const scope *names);
