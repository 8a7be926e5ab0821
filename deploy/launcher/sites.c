#include "deploy/launcher/sites.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/keys.h"
#include "base/type.h"

/* What a call gets beyond the time that `weir host` may wait, twice over for a restart. */
#define CALL_MARGIN_US (15 * SECOND_US)

/* What the user has set there for clients of their own is not for the roles. */
#define HOST_SCRIPT                                                                                \
    "unset WEIR_KEYS WEIR_USER; cd \"$1\" && shift && exec " HOST_BINARY " host \"$@\""
#define SURVEY_SCRIPT                                                                              \
    "echo; echo " REPORT_REACHED "; [ ! -e \"$1/" HOST_BINARY "\" ] || "                           \
    "{ cd \"$1\" && exec " HOST_BINARY " host report; }"

enum { SSH_FAILED = 255, MAX_SAID_BYTES = 2000 };

static void release(void *resource)
{
    launcher *self = resource;
    VECTOR_EACH (each, self->sites)
        secret_free(&each->keys);
    if (self->turn >= 0)
        close(self->turn);
}

launcher *launcher_new(const cluster *plan, const launcher_options *options, arena *memory)
{
    launcher *self = ARENA_NEW(memory, launcher);
    *self = (launcher){.plan = plan, .options = *options, .turn = -1, .memory = memory};
    arena_on_release(memory, release, self);
    VECTOR_EACH (host, plan->hosts)
        ARENA_PUSH(memory, self->sites, (site){.host = host, .is_chosen = true});
    return self;
}

bool launcher_choose(launcher *self, const char *name, error *err)
{
    suggestion near = {.typed = name};
    bool is_known = false;
    VECTOR_EACH (each, self->sites) {
        const bool is_named = strcmp(each->host->name, name) == 0;
        each->is_chosen = is_named || (self->has_choice && each->is_chosen);
        is_known |= is_named;
        suggestion_offer(&near, each->host->name);
    }
    self->has_choice = true;
    return is_known ||
           error_set(err, SQLSTATE_NO_OBJECT, "%s has no [%s]%s", self->plan->path, name,
                     near.best ? arena_printf(self->memory, "; did you mean %s?", near.best) : "");
}

__attribute__((format(printf, 2, 0))) static void say(const launcher *self, const char *format,
                                                      va_list arguments)
{
    char line[MAX_SAID_BYTES];
    vsnprintf(line, sizeof line, format, arguments);
    self->options.say(line);
}

void launcher_say(const launcher *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(self, format, arguments);
    va_end(arguments);
}

void launcher_fail(launcher *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(self, format, arguments);
    va_end(arguments);
    self->has_failed = true;
}

void launcher_take_turn(launcher *self)
{
    self->turn = open(self->plan->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (self->turn < 0 || flock(self->turn, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return;
    launcher_say(self, "waiting for another run with %s", self->plan->path);
    flock(self->turn, LOCK_EX);
}

void launcher_quote(const launcher *self, const site *from)
{
    char *rest = arena_strdup(self->memory, from->call.errors.data);
    for (const char *line; (line = strtok_r(rest, "\r\n", &rest));)
        launcher_say(self, "%s:   %s", from->host->name, line);
}

typedef VECTOR(const char *) word_list;

static word_list words_after(const char *first, const char *const *words, arena *memory)
{
    word_list all = {0};
    ARENA_PUSH(memory, all, first);
    do
        ARENA_PUSH(memory, all, *words);
    while (*words++);
    return all;
}

remote_call *round_add_script(launcher *self, site *at, const char *script,
                              const char *const *words)
{
    const word_list all = words_after(at->host->directory, words, self->memory);
    at->call = (remote_call){.host = at->host,
                             .command = remote_command(script, all.items, self->memory),
                             .patience_us = self->options.timeout_s * SECOND_US};
    return &at->call;
}

remote_call *round_add(launcher *self, site *at, const char *const *words)
{
    const char *timeout = arena_printf(self->memory, "--timeout=%" PRId64, self->options.timeout_s);
    remote_call *call =
        round_add_script(self, at, HOST_SCRIPT, words_after(timeout, words, self->memory).items);
    call->patience_us = 2 * call->patience_us + CALL_MARGIN_US;
    return call;
}

void round_run(launcher *self)
{
    VECTOR(remote_call) calls = {0};
    VECTOR_EACH (each, self->sites)
        if ((each->is_called = each->call.command != NULL))
            ARENA_PUSH(self->memory, calls, each->call);
    remote_run(calls.items, calls.count, self->memory);
    VECTOR_EACH (call, calls) {
        call->command = NULL;
        self->sites.items[call->host - self->plan->hosts.items].call = *call;
    }
}

const char *site_call_failure(const launcher *self, const site *at)
{
    if (at->call.has_timed_out)
        return arena_printf(self->memory, "no answer in %" PRId64 " s (--timeout)",
                            at->call.patience_us / SECOND_US);
    char *rest = arena_strdup(self->memory, at->call.errors.data);
    const char *last = arena_printf(self->memory, "exit status %d", at->call.status);
    for (const char *line; (line = strtok_r(rest, "\r\n", &rest));)
        last = line;
    return last;
}

bool site_call_is_lost(const site *at)
{
    return at->call.has_timed_out || at->call.status == SSH_FAILED;
}

bool site_runs(const site *at, host_role role)
{
    return at->report.roles[role].phase >= ROLE_STARTING;
}

void launcher_survey(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        round_add_script(self, each, SURVEY_SCRIPT, (const char *[]){NULL});
    round_run(self);
    VECTOR_EACH (each, self->sites) {
        each->report = report_parse(each->call.output, self->memory);
        each->report.is_reached &= !site_call_is_lost(each);
        if (!each->report.is_reached)
            each->failure = arena_printf(self->memory, "cannot reach %s: %s",
                                         each->host->destination, site_call_failure(self, each));
        else if (each->call.status != 0)
            each->failure = arena_printf(self->memory, "%s/" HOST_BINARY " does not run: %s",
                                         each->host->directory, site_call_failure(self, each));
    }
}

void launcher_tell_failures(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        if (each->failure && each->is_chosen)
            launcher_fail(self, "%s: %s", each->host->name, each->failure);
}

static bool site_serves(const site *at)
{
    return !at->failure && at->report.roles[HOST_AGENT].phase == ROLE_SERVING;
}

site *launcher_serving_site(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        if (site_serves(each))
            return each;
    return NULL;
}

const char *site_url_option(const launcher *self, const site *at)
{
    const char *option = arena_printf(self->memory, "--url=%s",
                                      cluster_role_url(at->host, HOST_AGENT, self->memory));
    VECTOR_EACH (each, self->sites)
        if (each != at && site_serves(each))
            option = arena_printf(self->memory, "%s,%s", option,
                                  cluster_role_url(each->host, HOST_AGENT, self->memory));
    return option;
}

const char *launcher_keys_option(const launcher *self)
{
    return self->plan->keys_path ? "--keys=" HOST_KEYS : "--keys=";
}

static void add_health_call(launcher *self, site *asker, health_wait wait, const site *whose)
{
    word_list words = {0};
    ARENA_PUSH(self->memory, words, wait == AWAIT_IN_SYNC ? "await-copies" : "await");
    ARENA_PUSH(self->memory, words, site_url_option(self, asker));
    ARENA_PUSH(self->memory, words, launcher_keys_option(self));
    VECTOR_EACH (each, self->sites)
        if (wait != ASK_ONCE && each->host->has[HOST_AGENT] && (!whose || whose == each))
            ARENA_PUSH(self->memory, words, each->host->name);
    if (wait != ASK_ONCE && !whose)
        ARENA_PUSH(self->memory, words, NO_ONE_AGENT);
    ARENA_PUSH(self->memory, words, NULL);
    round_add(self, asker, words.items);
}

bool launcher_ask_health(launcher *self, health_wait wait, const site *whose, trouble_list *out)
{
    *out = (trouble_list){0};
    site *asker = launcher_serving_site(self);
    if (!asker)
        return false;
    add_health_call(self, asker, wait, whose);
    round_run(self);
    if (asker->call.status != 0) {
        launcher_fail(self, "%s: cannot ask how the cluster is: %s", asker->host->name,
                      site_call_failure(self, asker));
        return false;
    }
    *out = report_parse(asker->call.output, self->memory).troubles;
    return true;
}
