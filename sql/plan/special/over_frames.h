/* Window definitions: their names, and their frames. */
#pragma once

#include "sql/parse/ast_over.h"
#include "sql/plan/special/over.h"

typedef VECTOR(ast_window) window_list;

/* Fills in what `window` takes from the one among `named` that it builds on. */
bool window_inherit(planner *self, const window_list *named, ast_window *window);

/* Sets the call's frame. `key` is the first sort key, or NULL. */
bool window_bind_frame(planner *self, const ast_window *window, const expr *key, over_call *call);
