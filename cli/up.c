/* `weir up`: a whole cluster on this host. */
#include <inttypes.h>

#include "cli/connection.h"
#include "cli/roles/machine.h"
#include "cli/roles/supervisor.h"
#include "cli/sql/script.h"
#include "deploy/files.h"

#define MAX_AGENTS 64
#define BROKER_INPROC_URL "inproc://broker"
/* In the data directory: the digest of the last -f script that ran to its end. The script itself
 * may hold passwords. */
#define APPLIED_SCRIPT "applied"

/* A host's own name need not lead back to it. */
static const char *local_url(const role_settings *settings, int64_t port, arena *memory)
{
    const char *host = streq(settings->listen, "0.0.0.0") ? "127.0.0.1" : settings->listen;
    return arena_printf(memory, "tcp://%s:%" PRId64, host, port);
}

/* Running a script again would insert its events again, so one that has not changed is left out. */
static int apply_script(const role_settings *settings, int64_t port, slice text, arena *memory)
{
    const slice digest = slice_of(digest_of(text, memory));
    const char *digest_path = arena_printf(memory, "%s/" APPLIED_SCRIPT, settings->directory);
    slice applied;
    error err;
    if (file_load(digest_path, memory, &applied, &err) && slice_equal(applied, digest)) {
        command_note("%s has already run in this directory; 'weir sql -f' runs it again",
                     settings->script_path);
        return EXIT_DONE;
    }

    script session = {.client = connection_open(local_url(settings, port, memory)),
                      .file_name = settings->script_path,
                      .is_quiet = true,
                      .may_repeat = true};
    if (!session.client)
        return command_error(client_error());
    const script_status status = script_run_text(&session, text);
    script_free(&session);
    connection_close(&session.client);
    if (status == SCRIPT_GOES_ON && !file_replace(digest_path, digest, &err))
        return command_failed("%s", err.message);
    return status == SCRIPT_FAILED ? EXIT_FAILED : EXIT_DONE;
}

static const char *agent_directory(const role_settings *settings, int number, arena *memory)
{
    return arena_printf(memory, "%s/a%d", settings->directory, number);
}

static void note_absent_agents(const role_settings *settings, int started, arena *memory)
{
    int known = started;
    while (known < MAX_AGENTS && access(agent_directory(settings, known + 1, memory), F_OK) == 0)
        known++;
    if (known > started)
        command_note("%s holds %d agents, and this starts only %d; what the others own is "
                     "unavailable until you run with --agents %d",
                     settings->directory, known, started, known);
}

static bool start_roles(supervisor *roles, const role_settings *settings, arena *memory)
{
    role_settings broker = *settings;
    broker.directory = arena_printf(memory, "%s/broker", settings->directory);
    broker.port = settings->port + PORT_BROKER;
    broker.inproc_url = settings->agents ? NULL : BROKER_INPROC_URL;
    if (!supervisor_start(roles, &role_broker, &broker) || !supervisor_await_ready(roles))
        return false;

    const char *broker_url =
        settings->agents ? local_url(settings, broker.port, memory) : BROKER_INPROC_URL;
    int count = (int)MAX(settings->agents, 1);
    note_absent_agents(settings, count, memory);
    for (int number = 1; number <= count; number++) {
        role_settings agent = *settings;
        agent.name = arena_printf(memory, "a%d", number);
        if (!agent.limits.max_memory_bytes)
            agent.limits.max_memory_bytes = machine_memory_share() / count;
        agent.directory = agent_directory(settings, number, memory);
        agent.port = settings->port + PORTS_PER_AGENT * (number - 1);
        agent.broker_url = broker_url;
        /* The first to join owns whatever names no agent, and that must be a1. */
        if (!supervisor_start(roles, &role_agent, &agent) ||
            (number == 1 && !supervisor_await_ready(roles)))
            return false;
    }
    const role_settings replicator = {
        .name = "r1", .keys_directory = settings->keys_directory, .broker_url = broker_url};
    return supervisor_start(roles, &role_replicator, &replicator) && supervisor_await_ready(roles);
}

static int serve(const role_settings *settings, slice script_text, arena *memory)
{
    supervisor *roles = supervisor_new(settings->agents > 0);
    const role_settings *agent =
        start_roles(roles, settings, memory) ? supervisor_sound_agent(roles) : NULL;
    int status = agent && settings->script_path
                     ? apply_script(settings, agent->port, script_text, memory)
                     : EXIT_DONE;
    if (agent && status == EXIT_DONE && !stop_requested()) {
        printf("ready: %s, PostgreSQL on port %" PRId64 ", HTTP on port %" PRId64
               ", with data in %s\n",
               role_url(agent, memory), agent->port + PORT_POSTGRES, agent->port + PORT_HTTP,
               settings->directory);
        fflush(stdout);
        supervisor_watch(roles);
    }
    return supervisor_destroy(&roles) ? status : EXIT_FAILED;
}

static int run(const void *given, operands rest)
{
    (void)rest;
    role_settings settings = *(const role_settings *)given;
    int64_t ports = PORTS_PER_AGENT * MAX(settings.agents, 1);
    if (settings.port + ports - 1 > MAX_PORT)
        return command_misused("--port %" PRId64 " leaves no room for the %" PRId64
                               " ports that are needed",
                               settings.port, ports);

    stop_signals_catch();
    arena *memory = arena_new();
    slice script_text = {0};
    error err;
    int status =
        settings.script_path && !file_load(settings.script_path, memory, &script_text, &err)
            ? command_failed("%s", err.message)
            : role_settings_prepare(&settings, memory);
    if (status == EXIT_DONE)
        status = serve(&settings, script_text, memory);
    arena_destroy(&memory);
    return status;
}

const command command_up = {
    .name = "up",
    .summary = "run Weir on this host, in the foreground",
    .usage = "[OPTION...]",
    .details = "Prints a line that starts with \"ready\" once it serves. Ctrl-C stops it cleanly.\n"
               "The broker has port P+9, and agent aK has P+10(K-1).\n",
    .options =
        (const option[]){
            ROLE_OPTION("dir", "D", OPTION_TEXT, directory,
                        "where the data is kept (default ./weir-data)"),
            ROLE_OPTION("port", "P", OPTION_INTEGER, port, "the port for clients (default 7400)",
                        .min = 1, .max = MAX_PORT),
            ROLE_OPTION("agents", "N", OPTION_INTEGER, agents,
                        "run the broker, the replication agent and agents a1 to aN as processes, "
                        "restarted if they die "
                        "(default one process for all)",
                        .min = 1, .max = MAX_AGENTS),
            ROLE_OPTION("file", "FILE.sql", OPTION_TEXT, script_path,
                        "run these statements first, unless they have run in this directory",
                        .letter = 'f', .is_single = true),
            ROLE_OPTIONS,
            AGENT_OPTIONS,
            ETCD_OPTION,
            {0},
        },
    .defaults =
        &(const role_settings){ROLE_DEFAULTS, .directory = "weir-data", .port = DEFAULT_PORT},
    .settings_bytes = sizeof(role_settings),
    .run = run,
};
