/* How each role stands, by its keeper and by what the cluster says of itself. */
#include "deploy/launcher/provision.h"

/* `troubles` is NULL if no agent has answered. */
static bool is_silent(const trouble_list *troubles, const char *agent)
{
    if (!troubles)
        return true;
    VECTOR_EACH (each, *troubles)
        if (each->kind == TROUBLE_AGENT && strcmp(each->agent, agent) == 0)
            return true;
    return false;
}

static role_status status_of(const launcher *self, const site *at, host_role role,
                             const trouble_list *troubles, bool can_compare)
{
    const role_report *seen = &at->report.roles[role];
    role_status status = {at->host,  role,           role_phase_word(seen->phase),
                          seen->pid, seen->restarts, ""};
    if (at->failure)
        status.state = at->report.is_reached ? "unknown" : "unreachable";
    else if (role == HOST_AGENT && seen->phase == ROLE_SERVING &&
             is_silent(troubles, at->host->name))
        status.state = "not serving";

    if (!at->host->has[role])
        status.remark = "not in the file";
    else if (seen->phase == ROLE_FAILED || seen->phase == ROLE_STARTING)
        status.remark = arena_printf(self->memory, "see %s/%s", at->host->directory,
                                     host_log_path(role, self->memory));
    else if (can_compare && provision_is_outdated(self, at, role))
        status.remark = "needs a restart";
    return status;
}

bool launcher_status(launcher *self, role_statuses *out)
{
    launcher_survey(self);
    launcher_tell_failures(self);
    trouble_list troubles;
    const bool has_answer = launcher_ask_health(self, ASK_ONCE, NULL, &troubles);
    VECTOR_EACH (each, troubles)
        launcher_fail(self, "%s", each->text);

    const bool can_compare = provision_read(self, &(error){0});
    *out = (role_statuses){0};
    VECTOR_EACH (each, self->sites)
        for (host_role role = 0; each->is_chosen && role < HOST_ROLES; role++)
            if (each->host->has[role] || site_runs(each, role)) {
                ARENA_PUSH(self->memory, *out,
                           status_of(self, each, role, has_answer ? &troubles : NULL, can_compare));
                self->has_failed |= each->report.roles[role].phase != ROLE_SERVING;
            }
    return !self->has_failed;
}
