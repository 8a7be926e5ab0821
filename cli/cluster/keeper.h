/* Keeps one role of a cluster's host running, and says how it stands. */
#pragma once

#include "cli/roles/role.h"
#include "deploy/roles.h"

const role *role_of_kind(host_role kind);

/* Until it is told to stop, or the role cannot start. Returns an exit status. */
int keeper_run(host_role kind);
