#include "cli/cluster/keeper.h"

#include "cli/roles/supervisor.h"
#include "deploy/files.h"
#include "deploy/host/control.h"

typedef struct {
    host_role kind;
    const char *config_path;
    role_state state;
    int starts;
} keeper;

const role *role_of_kind(host_role kind)
{
    static const role *const roles[HOST_ROLES] = {&role_broker, &role_agent, &role_replicator};
    return roles[kind];
}

/* A full disk is no reason to stop looking after the role. */
static void publish(keeper *self, role_phase phase)
{
    error err;
    self->state.phase = phase;
    if (!host_publish_state(self->kind, &self->state, &err))
        command_note("%s", err.message);
}

static void observe(void *context, pid_t pid, bool is_ready)
{
    keeper *self = context;
    error err;
    if (pid && !is_ready) {
        arena *memory = arena_new();
        snprintf(self->state.config_digest, sizeof self->state.config_digest, "%s",
                 file_digest(self->config_path, memory));
        arena_destroy(&memory);
        self->state.restarts = self->starts++;
    } else if (!pid && !host_write_to_log(self->kind, &err)) {
        command_note("%s", err.message);
    }
    self->state.pid = pid;
    publish(self, stop_requested() ? ROLE_STOPPING : is_ready ? ROLE_SERVING : ROLE_STARTING);
}

int keeper_run(host_role kind)
{
    error err;
    stop_signals_catch();
    if (!host_claim_role(kind, &err))
        return error_is(&err, SQLSTATE_WRONG_STATE) ? EXIT_DONE : command_failed("%s", err.message);

    arena *memory = arena_new();
    keeper self = {.kind = kind, .config_path = host_config_path(kind, memory)};
    supervisor *roles = supervisor_new(true);
    supervisor_observe(roles, observe, &self);
    if (supervisor_start_from(roles, role_of_kind(kind), self.config_path))
        supervisor_watch(roles);
    publish(&self, ROLE_STOPPING);
    const bool is_clean = supervisor_destroy(&roles);
    publish(&self, stop_requested() ? ROLE_STOPPED : ROLE_FAILED);
    arena_destroy(&memory);
    return is_clean ? EXIT_DONE : EXIT_FAILED;
}
