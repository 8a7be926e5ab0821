/* `weir host`: the half of `weir cluster` that runs on each host, in its directory there. */
#include "cli/cluster/keeper.h"
#include "cli/connection.h"
#include "cli/sql/script.h"
#include "deploy/files.h"
#include "deploy/host/control.h"
#include "deploy/host/health.h"
#include "deploy/host/parcel.h"

#define CONNECT_AGAIN_US (100 * MILLISECOND_US)

typedef struct {
    const char *url;
    int64_t timeout_s;
} host_settings;

typedef struct {
    const char *url;
    int64_t timeout_us;
    operands words; /* after the action */
    host_role role; /* the first of them, if the action takes one */
    arena *memory;
    buffer out;
} errand;

static int run_report(errand *self)
{
    report_describe_host(&self->out);
    return EXIT_DONE;
}

static int run_install(errand *self)
{
    slice parcel;
    error err;
    return file_load(NULL, self->memory, &parcel, &err) && host_take_turn(&err) &&
                   parcel_unpack(parcel, self->memory, &err)
               ? EXIT_DONE
               : command_failed("%s", err.message);
}

static int run_keep(errand *self)
{
    return keeper_run(self->role);
}

static int run_start(errand *self)
{
    buffer log_end = {0};
    error err;
    const bool is_ready = host_start_role(self->role, self->timeout_us, &log_end, &err);
    if (!is_ready)
        fprintf(stderr, "%s%s%s\n%s", err.message, log_end.size ? "; the end of " : "",
                log_end.size
                    ? arena_printf(self->memory, "%s:", host_log_path(self->role, self->memory))
                    : "",
                buffer_string(&log_end));
    buffer_free(&log_end);
    return is_ready ? EXIT_DONE : EXIT_FAILED;
}

static int run_stop(errand *self)
{
    bool was_killed;
    error err;
    if (!host_stop_role(self->role, self->timeout_us, &was_killed, &err))
        return command_failed("%s", err.message);
    if (was_killed)
        fputs("it did not stop in time (--timeout), and was killed\n", stderr);
    return EXIT_DONE;
}

static int run_restart(errand *self)
{
    const int status = run_stop(self);
    return status == EXIT_DONE ? run_start(self) : status;
}

/* An agent that has just recovered may be busy for longer than one attempt waits. */
static weir_client *connect_within(const char *url, int64_t timeout_us)
{
    const int64_t deadline_us = clock_steady_us(clock_system()) + timeout_us;
    weir_client *client;
    while (!(client = connection_open(url)) && error_is(client_error(), SQLSTATE_CONNECTION) &&
           clock_steady_us(clock_system()) < deadline_us)
        usleep(CONNECT_AGAIN_US);
    return client;
}

/* With no agents to wait for, it asks once. */
static int await(errand *self, bool needs_copies)
{
    const int64_t timeout_us = self->words.count ? self->timeout_us : 0;
    weir_client *client = connect_within(self->url, timeout_us);
    if (!client)
        return command_error(client_error());
    const health_goal goal = {self->words.items, (size_t)self->words.count, needs_copies};
    trouble_list troubles;
    error err;
    const bool has_answer = health_await(client, &goal, timeout_us, self->memory, &troubles, &err);
    connection_close(&client);
    if (has_answer)
        report_describe_troubles(&troubles, &self->out);
    return has_answer ? EXIT_DONE : command_error(&err);
}

static int run_await(errand *self)
{
    return await(self, false);
}

static int run_await_copies(errand *self)
{
    return await(self, true);
}

/* It goes on to the end if the launcher is interrupted, and the next one's then finds it done. */
static int run_apply(errand *self)
{
    const char *name = self->words.items[0], *digest = self->words.items[1];
    slice text, applied;
    error err;
    if (!file_load(NULL, self->memory, &text, &err) || !host_take_turn(&err))
        return command_failed("%s", err.message);
    if (strcmp(digest_of(text, self->memory), digest) != 0)
        return command_failed("%s did not arrive whole", name);
    if (file_load(HOST_APPLIED, self->memory, &applied, &err) && slice_is(applied, digest))
        return EXIT_DONE;

    script session = {.client = connect_within(self->url, self->timeout_us),
                      .file_name = name,
                      .is_quiet = true,
                      .may_repeat = true};
    if (!session.client)
        return command_error(client_error());
    const script_status status = script_run_text(&session, text);
    script_free(&session);
    connection_close(&session.client);
    if (status != SCRIPT_GOES_ON)
        return EXIT_FAILED;
    return file_replace(HOST_APPLIED, slice_of(digest), &err) ? EXIT_DONE
                                                              : command_failed("%s", err.message);
}

enum { A_ROLE = -1, ANY_WORDS = -2 };

static const struct action {
    const char *name;
    int words;
    int (*run)(errand *self);
} actions[] = {
    {"start", A_ROLE, run_start},
    {"stop", A_ROLE, run_stop},
    {"restart", A_ROLE, run_restart},
    {"keep", A_ROLE, run_keep},
    {"report", 0, run_report},
    {"install", 0, run_install},
    {"apply", 2, run_apply},
    {"await", ANY_WORDS, run_await},
    {"await-copies", ANY_WORDS, run_await_copies},
};

static int run(const void *given, operands rest)
{
    const host_settings *settings = given;
    errand self = {.url = settings->url,
                   .timeout_us = settings->timeout_s * SECOND_US,
                   .words = {rest.items + 1, rest.count - 1},
                   .role = rest.count == 2 ? host_role_named(rest.items[1]) : HOST_ROLES};
    const struct action *action = actions;
    while (action < actions + COUNT_OF(actions) && strcmp(action->name, rest.items[0]) != 0)
        action++;
    if (action == actions + COUNT_OF(actions))
        return command_misused("there is no action \"%s\"", rest.items[0]);
    if (action->words == A_ROLE && self.role == HOST_ROLES)
        return command_misused("expected broker, agent or replicate after %s", action->name);
    if (action->words >= 0 && action->words != self.words.count)
        return command_misused("%s takes %d further words", action->name, action->words);
    if (access(HOST_BINARY, X_OK) != 0)
        return command_failed("this is not the directory that 'weir cluster' keeps on a host");

    self.memory = arena_new();
    int status = action->run(&self);
    if (output_write(&self.out) == OUTPUT_FAILED)
        status = EXIT_FAILED;
    buffer_free(&self.out);
    arena_destroy(&self.memory);
    return status;
}

const command command_host = {
    .name = "host",
    .summary = "start or stop a role on one host of a cluster",
    .usage = "start|stop|restart broker|agent|replicate [OPTION...]",
    .details = "It runs in the directory that 'weir cluster' keeps on the host. Its other actions\n"
               "are for that command alone.\n",
    .options =
        (const option[]){
            OPTION("timeout", "SECONDS", OPTION_INTEGER, host_settings, timeout_s,
                   "how long to wait for the role (default 120)", .min = 1, .max = 1000000),
            OPTION_URL(host_settings),
            {0},
        },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .defaults = &(const host_settings){.url = DEFAULT_URL, .timeout_s = 120},
    .settings_bytes = sizeof(host_settings),
    .run = run,
};
