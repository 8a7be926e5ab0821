/* Gives the hosts what their roles need: the program, the keys and the configuration. */
#pragma once

#include "deploy/launcher/sites.h"

/* Reads what the hosts should have, and changes nothing. False if some of it is not here. */
bool provision_read(launcher *self, error *err);
/* After that: whether the role runs with another program, other keys or other settings. */
bool provision_is_outdated(const launcher *self, const site *at, host_role role);

/* Surveys the hosts, makes the keys if there are none, and equips the chosen hosts. Those that fail
 * get a `failure`. False, having said why, if no host was touched. */
bool provision(launcher *self);
