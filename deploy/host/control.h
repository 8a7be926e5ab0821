/* Starts and stops the keeper of a role on this host. Both are safe to repeat. */
#pragma once

#include "deploy/host/folder.h"

/* Waits until the role is ready. On failure `log_end` gets the last lines of its log. A role that
 * is only slow goes on starting. */
bool host_start_role(host_role role, int64_t timeout_us, buffer *log_end, error *err);
/* Kills a role that has not stopped in time, which loses nothing, and then sets `was_killed`. */
bool host_stop_role(host_role role, int64_t timeout_us, bool *was_killed, error *err);

/* Makes the role's log this process's output, after setting aside one that has grown large. */
bool host_write_to_log(host_role role, error *err);
