/* What the launcher knows of each host, and the rounds in which it calls on them. */
#pragma once

#include "deploy/host/report.h"
#include "deploy/launcher/launcher.h"
#include "deploy/launcher/remote.h"

typedef struct {
    const cluster_host *host;
    bool is_chosen;
    const char *failure; /* why nothing more is done there, or NULL */
    host_report report;
    slice binary; /* what it should have */
    const char *binary_digest;
    buffer keys;      /* a parcel */
    remote_call call; /* its part in the latest round */
    bool is_called;
} site;

struct launcher {
    const cluster *plan;
    launcher_options options;
    VECTOR(site) sites;
    bool has_choice;
    int turn; /* the file's descriptor, for its lock */
    bool has_failed;
    arena *memory;
};

PRINTF_LIKE(2) void launcher_say(const launcher *self, const char *format, ...);
/* The same, for what makes the run fail. */
PRINTF_LIKE(2) void launcher_fail(launcher *self, const char *format, ...);
/* Passes on what the site's call wrote to standard error, indented. */
void launcher_quote(const launcher *self, const site *from);

/* Waits for other runs that change this file's cluster, and keeps them out from then on. */
void launcher_take_turn(launcher *self);

/* A round: any number of these, one for a site, and then round_run(). The script gets the host's
 * directory as $1, and then the words. */
remote_call *round_add_script(launcher *self, site *at, const char *script,
                              const char *const *words);
/* The same for `weir host WORDS` in that directory. */
remote_call *round_add(launcher *self, site *at, const char *const *words);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Afterwards `is_called` marks the sites that took part. */
void round_run(launcher *self);

/* Why the site's call failed, on one line. */
const char *site_call_failure(const launcher *self, const site *at);
/* Whether it failed for want of a connection, and not in what it ran. */
bool site_call_is_lost(const site *at);
bool site_runs(const site *at, host_role role);

/* Gets each host's report, or sets its `failure`. */
void launcher_survey(launcher *self);
/* Says those of the chosen hosts. */
void launcher_tell_failures(launcher *self);

typedef enum { ASK_ONCE, AWAIT_SERVED, AWAIT_IN_SYNC } health_wait;

/* Asks through an agent that is up, and waits only for what concerns `whose`, or with NULL for the
 * file's agents. False if none is up, or, having said why, if there is no answer. */
bool launcher_ask_health(launcher *self, health_wait wait, const site *whose, trouble_list *out);
/* The first host whose agent is up, or NULL. */
site *launcher_serving_site(launcher *self);
/* The options with which `weir host` reaches that site's agent, or else another. */
const char *site_url_option(const launcher *self, const site *at);
const char *launcher_keys_option(const launcher *self);
