/* A host's directory, in which `weir host` runs. Beside these it has each role's data, under the
 * role's word.
 *
 * A role runs under a keeper, a process that holds a lock on run/ROLE.lock and writes
 * run/ROLE.state. The kernel says who holds the lock, so no process id is ever stale. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "deploy/roles.h"

#define HOST_BINARY "bin/weir"
#define HOST_KEYS "keys"
#define HOST_KEYS_SETTING "keys = " HOST_KEYS "\n"
/* The digest of the last SQL file that ran to its end. */
#define HOST_APPLIED "applied"

typedef enum {
    ROLE_STOPPED,
    ROLE_FAILED, /* its keeper has ended without being told to */
    ROLE_STARTING,
    ROLE_SERVING,
    ROLE_STOPPING,
    ROLE_PHASES,
} role_phase;

typedef struct {
    role_phase phase;
    pid_t keeper, pid; /* 0 if there is none */
    int restarts;
    char config_digest[40]; /* of the file that the process started with */
} role_state;

const char *role_phase_word(role_phase phase);

const char *host_config_path(host_role role, arena *memory);
const char *host_log_path(host_role role, arena *memory);

/* Not for the keeper itself, since closing any descriptor of a file gives up the lock on it. */
role_state host_role_state(host_role role);
/* Whether the role has been ready with the data that it has now. */
bool host_role_has_served(host_role role);
/* Whether any role has data, without which HOST_APPLIED speaks of an earlier cluster. */
bool host_role_has_data(host_role role);
bool host_has_data(void);

/* Makes this process the role's keeper until it ends. SQLSTATE_WRONG_STATE if another is. */
bool host_claim_role(host_role role, error *err);
/* For the keeper. */
bool host_publish_state(host_role role, const role_state *state, error *err);

/* Waits until no other process is changing the directory's files, and keeps them out until this one
 * ends. */
bool host_take_turn(error *err);
