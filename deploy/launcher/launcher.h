/* `weir cluster`: brings the hosts of a cluster file to the state that it describes.
 *
 * It keeps nothing but the keys. Each run asks the hosts how things stand, and every step on a host
 * is safe to repeat, so a run may be interrupted anywhere. All that it does there, beyond copying
 * the program, it does through that program's `weir host`. */
#pragma once

#include "deploy/cluster_file.h"

typedef struct launcher launcher;

typedef struct {
    int64_t timeout_s; /* for each step on a host */
    /* Takes one line for the operator, which may quote what a host has said. */
    void (*say)(const char *line);
} launcher_options;

/* It lives in `memory`, and acts on all hosts. */
launcher *launcher_new(const cluster *plan, const launcher_options *options, arena *memory);
/* From now on it starts, stops and shows only the hosts that are chosen. */
bool launcher_choose(launcher *self, const char *name, error *err);

/* Each is false if anything failed, and has then said what and why. */
bool launcher_up(launcher *self);
bool launcher_down(launcher *self);
bool launcher_restart(launcher *self);

typedef struct {
    const cluster_host *host;
    host_role role;
    const char *state;
    int pid, restarts; /* if it runs */
    const char *remark;
} role_status;

typedef VECTOR(role_status) role_statuses;

/* False unless every role is up, and every partition served and in sync. */
bool launcher_status(launcher *self, role_statuses *out);
