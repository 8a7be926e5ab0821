/* Runs the roles of `weir up`: as actors in this process, or as child processes, which are started
 * again when they die and which die with this one. Every failure is reported on standard error. */
#pragma once

#include "cli/roles/role.h"

typedef struct supervisor supervisor;

supervisor *supervisor_new(bool uses_processes);
/* Stops the roles in the reverse order of their start. False if one did not end cleanly. */
bool supervisor_destroy(supervisor **self);

/* Copies the settings, but not their texts. */
bool supervisor_start(supervisor *self, const role *kind, const role_settings *settings);
/* Waits until all that were started are ready, but for agent processes whose data is damaged. False
 * if another ends first, or a stop is requested. */
bool supervisor_await_ready(supervisor *self);
/* The first agent that is not down for damage, or NULL. */
const role_settings *supervisor_sound_agent(const supervisor *self);
/* Until a stop is requested, an actor ends, or no sound agent is left. */
void supervisor_watch(supervisor *self);
