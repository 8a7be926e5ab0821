/* The functions that tell of the session, such as current_user and current_setting(). */
#pragma once

#include "sql/plan/bind.h"
#include "sql/plan/session_facts.h"

bool session_function_is_known(const char *name);
/* The function that a bare word such as CURRENT_USER stands for, unless it names a column; or NULL.
 */
const char *session_function_of_word(const char *word);
const expr *session_function_bind(planner *self, const ast_expr *call);

/* Notes that the plan depends on them. Fails where there is no session, as in a view. */
session_facts *planner_consult_session(planner *self, const char *asker, int position);
