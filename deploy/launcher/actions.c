/* The order in which roles start, stop and restart. */
#include <inttypes.h>

#include "deploy/files.h"
#include "deploy/host/parcel.h"
#include "deploy/launcher/provision.h"

static const char *const titles[HOST_ROLES] = {"the broker", "the agent", "the replication agent"};

static bool is_up(const site *at, host_role role)
{
    return at->host->has[role] && at->report.roles[role].phase == ROLE_SERVING;
}

static bool is_wanted(const site *at, host_role role)
{
    return at->is_chosen && !at->failure && at->host->has[role];
}

/* Takes the outcome of a round of `weir host start`, `stop` or `restart`. */
static void conclude(launcher *self, host_role role, const char *verb, role_phase phase)
{
    VECTOR_EACH (each, self->sites) {
        if (!each->is_called)
            continue;
        const char *name = each->host->name;
        each->report.roles[role] =
            (role_report){.phase = each->call.status ? ROLE_FAILED : phase, .config_digest = ""};
        if (site_call_is_lost(each)) {
            each->failure = site_call_failure(self, each);
            launcher_fail(self, "%s: lost touch while %s was to %s: %s", name, titles[role], verb,
                          each->failure);
            continue;
        }
        if (each->call.status == 0)
            launcher_say(self, "%s: %s is %s", name, titles[role], role_phase_word(phase));
        else
            launcher_fail(self, "%s: %s did not %s", name, titles[role], verb);
        launcher_quote(self, each);
    }
}

/* On that site, or with NULL on all. */
static void start(launcher *self, host_role role, const site *only)
{
    VECTOR_EACH (each, self->sites)
        if (is_wanted(each, role) && !is_up(each, role) && (!only || only == each))
            round_add(self, each, WORDS("start", host_role_word(role)));
    round_run(self);
    conclude(self, role, "start", ROLE_SERVING);
}

static bool is_any_up(const launcher *self, host_role role)
{
    VECTOR_EACH (each, self->sites)
        if (is_up(each, role))
            return true;
    return false;
}

/* The first agent to join owns whatever names no agent, so in a new cluster the others wait. Later
 * they must not: it may be gone, or need them for its replicas. */
static void start_agents(launcher *self)
{
    const site *first = NULL;
    bool is_new = true;
    VECTOR_EACH (each, self->sites) {
        first = !first && each->host->has[HOST_AGENT] ? each : first;
        is_new &= !each->report.roles[HOST_AGENT].has_served;
    }
    ASSERT(first);
    if (is_new && !is_any_up(self, HOST_BROKER)) {
        launcher_fail(self, "no agent is started, since a new one needs a broker");
        return;
    }
    if (is_new)
        start(self, HOST_AGENT, first);
    if (is_new && !is_up(first, HOST_AGENT))
        launcher_fail(self, "no other agent is started, since %s must be the first to join",
                      first->host->name);
    else
        start(self, HOST_AGENT, NULL);
}

static void start_replicators(launcher *self)
{
    if (is_any_up(self, HOST_BROKER))
        start(self, HOST_REPLICATOR, NULL);
    else
        VECTOR_EACH (each, self->sites)
            if (is_wanted(each, HOST_REPLICATOR) && !is_up(each, HOST_REPLICATOR))
                launcher_fail(self, "%s: %s is not started, since it needs a broker",
                              each->host->name, titles[HOST_REPLICATOR]);
}

static void remark_on_differences(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        for (host_role role = 0; each->is_chosen && role < HOST_ROLES; role++)
            if (site_runs(each, role) && !each->host->has[role])
                launcher_say(self, "%s: %s is not in the file, and runs until 'weir cluster down'",
                             each->host->name, titles[role]);
            else if (site_runs(each, role) && provision_is_outdated(self, each, role))
                launcher_say(self,
                             "%s: %s runs with an earlier program or settings until 'weir cluster "
                             "restart'",
                             each->host->name, titles[role]);
}

static bool concerns(const launcher *self, const trouble *found, const site *whose)
{
    VECTOR_EACH (each, self->sites)
        if (each->host->has[HOST_AGENT] && (!whose || whose == each) &&
            strcmp(each->host->name, found->agent) == 0)
            return true;
    return !whose && strcmp(found->agent, NO_ONE_AGENT) == 0;
}

/* Says what is still wrong with that site's agent, or with NULL any of the file's. */
static bool await_health(launcher *self, health_wait wait, const site *whose)
{
    trouble_list troubles;
    if (!launcher_ask_health(self, wait, whose, &troubles))
        return false;
    bool is_well = true;
    VECTOR_EACH (each, troubles)
        if (concerns(self, each, whose) && (each->kind != TROUBLE_COPY || wait == AWAIT_IN_SYNC)) {
            launcher_fail(self, "after %" PRId64 " s (--timeout), %s", self->options.timeout_s,
                          each->text);
            is_well = false;
        }
    return is_well;
}

static bool has_applied(const launcher *self, const char *digest)
{
    VECTOR_EACH (each, self->sites)
        if (strcmp(each->report.applied_digest, digest) == 0)
            return true;
    return false;
}

static bool run_script(launcher *self, slice script, const char *digest)
{
    const char *path = self->plan->script_path;
    site *runner = launcher_serving_site(self);
    remote_call *call = round_add(self, runner,
                                  WORDS("apply", site_url_option(self, runner),
                                        launcher_keys_option(self), "--", path, digest));
    call->input = script;
    call->patience_us = 0;
    round_run(self);
    if (runner->call.status == 0)
        launcher_say(self, "%s: ran %s", runner->host->name, path);
    else
        launcher_fail(self, "%s: %s failed", runner->host->name, path);
    launcher_quote(self, runner);
    runner->report.applied_digest = digest;
    return runner->call.status == 0;
}

/* Every host learns that it has run, so that the loss of one does not repeat its inserts. */
static void apply_script(launcher *self, slice script)
{
    const char *digest = digest_of(script, self->memory);
    if (has_applied(self, digest))
        launcher_say(self, "%s has already run; 'weir sql -f' runs it again",
                     self->plan->script_path);
    else if (!await_health(self, AWAIT_SERVED, NULL) || !run_script(self, script, digest))
        return;
    buffer parcel = {0};
    parcel_add(&parcel, HOST_APPLIED, slice_of(digest));
    VECTOR_EACH (each, self->sites)
        if (strcmp(each->report.applied_digest, digest) != 0)
            round_add(self, each, WORDS("install"))->input = buffer_slice(&parcel);
    round_run(self);
    buffer_free(&parcel);
    VECTOR_EACH (each, self->sites)
        if (each->is_called && each->call.status != 0)
            launcher_fail(self, "%s: cannot note that the SQL has run: %s", each->host->name,
                          site_call_failure(self, each));
}

bool launcher_up(launcher *self)
{
    const char *script_path = self->has_choice ? NULL : self->plan->script_path;
    slice script;
    error err;
    if (script_path && !file_load(script_path, self->memory, &script, &err)) {
        launcher_fail(self, "%s", err.message);
        return false;
    }
    if (!provision(self))
        return false;
    start(self, HOST_BROKER, NULL);
    start_agents(self);
    start_replicators(self);
    remark_on_differences(self);

    if (script_path && !self->has_failed)
        apply_script(self, script);
    else if (script_path && !has_applied(self, digest_of(script, self->memory)))
        launcher_say(self, "%s waits until every role is up", script_path);
    if (!self->has_choice && !self->has_failed)
        await_health(self, AWAIT_IN_SYNC, NULL);
    VECTOR_EACH (each, self->sites)
        if (self->has_choice && !self->has_failed && is_wanted(each, HOST_AGENT))
            await_health(self, AWAIT_IN_SYNC, each);
    return !self->has_failed;
}

bool launcher_down(launcher *self)
{
    /* The brokers go first, or they would hand the partitions of one agent to the next. */
    static const host_role order[] = {HOST_BROKER, HOST_REPLICATOR, HOST_AGENT};
    launcher_take_turn(self);
    launcher_survey(self);
    launcher_tell_failures(self);
    for (const host_role *role = order; role < order + COUNT_OF(order); role++) {
        VECTOR_EACH (each, self->sites)
            if (each->is_chosen && !each->failure && site_runs(each, *role))
                round_add(self, each, WORDS("stop", host_role_word(*role)));
        round_run(self);
        conclude(self, *role, "stop", ROLE_STOPPED);
    }
    return !self->has_failed;
}

/* One call, so that a launcher that is interrupted does not leave the role stopped. */
static bool restart(launcher *self, site *at, host_role role)
{
    round_add(self, at, WORDS("restart", host_role_word(role)));
    round_run(self);
    conclude(self, role, "restart", ROLE_SERVING);
    return !self->has_failed;
}

/* With hosts that are chosen, the operator has decided, and another may well be down. */
static bool is_fit_to_restart(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        for (host_role role = 0; !self->has_choice && role < HOST_ROLES; role++)
            if (is_wanted(each, role) && !is_up(each, role))
                launcher_fail(self, "%s: %s is not up", each->host->name, titles[role]);
    if (!self->has_failed && (self->has_choice || await_health(self, AWAIT_IN_SYNC, NULL)))
        return true;
    launcher_say(self, "nothing is restarted%s",
                 self->has_choice ? ""
                                  : " while the cluster is not well; run 'weir cluster up', or "
                                    "name the hosts to restart");
    return false;
}

bool launcher_restart(launcher *self)
{
    if (!provision(self) || !is_fit_to_restart(self))
        return false;
    for (host_role role = 0; role < HOST_ROLES; role++)
        VECTOR_EACH (each, self->sites) {
            if (!is_wanted(each, role))
                continue;
            const site *whose = self->has_choice ? each : NULL;
            if (!restart(self, each, role) ||
                (role == HOST_AGENT && !await_health(self, AWAIT_IN_SYNC, whose))) {
                launcher_say(self, "the remaining roles are left as they are");
                return false;
            }
        }
    return true;
}
