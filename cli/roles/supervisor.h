/* Runs the roles of `weir up`, or one of a cluster's host: as actors in this process, or as child
 * processes, which are started again when they die and which die with this one. Every failure is
 * reported on standard error. */
#pragma once

#include "cli/roles/role.h"

typedef struct supervisor supervisor;

supervisor *supervisor_new(bool uses_processes);
/* Stops the roles in the reverse order of their start. False if one did not end cleanly. */
bool supervisor_destroy(supervisor **self);

/* Copies the settings, but not their texts. */
bool supervisor_start(supervisor *self, const role *kind, const role_settings *settings);
/* The same for a process that reads its settings from that file, each time that it starts. */
bool supervisor_start_from(supervisor *self, const role *kind, const char *config_path);
/* Hears when a process starts, when it is ready, and with a `pid` of 0 when it has ended. */
typedef void supervisor_observer(void *context, pid_t pid, bool is_ready);
void supervisor_observe(supervisor *self, supervisor_observer *observer, void *context);
/* Waits until all that were started are ready, but for agent processes that are damaged or dropped.
 * False if another ends first, or a stop is requested. */
bool supervisor_await_ready(supervisor *self);
/* The first agent that is neither of those, or NULL. */
const role_settings *supervisor_sound_agent(const supervisor *self);
/* Until a stop is requested, a role fails for good, or no agent is left. */
void supervisor_watch(supervisor *self);
