/* `weir cluster`. */
#include "cli/cluster/keeper.h"
#include "cli/command.h"
#include "cli/config.h"
#include "cli/output/printer.h"
#include "cli/output/text_table.h"
#include "deploy/launcher/launcher.h"

typedef struct {
    const char *ssh;
    int64_t timeout_s;
} cluster_settings;

static bool takes(host_role kind, const char *name)
{
    return command_find_option(role_of_kind(kind)->command, name) != NULL;
}

static bool check(host_role kind, const char *name, const char *value, error *err)
{
    return command_check_setting(role_of_kind(kind)->command, name, value, err);
}

static void offer(host_role kind, suggestion *near)
{
    for (const option *each = role_of_kind(kind)->command->options; each->name; each++)
        suggestion_offer(near, each->name);
}

static void say(const char *line)
{
    command_note("%s", line);
}

static void print_ready(const cluster *plan, arena *memory)
{
    const char *before = "ready: ";
    VECTOR_EACH (host, plan->hosts)
        if (host->has[HOST_AGENT]) {
            printf("%s%s", before, cluster_role_url(host, HOST_AGENT, memory));
            before = ",";
        }
    if (plan->keys_path)
        printf(", with keys in %s", plan->keys_path);
    putchar('\n');
}

static bool run_up(launcher *self, const cluster *plan, arena *memory)
{
    const bool is_up = launcher_up(self);
    if (is_up)
        print_ready(plan, memory);
    return is_up;
}

static bool run_down(launcher *self, const cluster *plan, arena *memory)
{
    (void)plan, (void)memory;
    return launcher_down(self);
}

static bool run_restart(launcher *self, const cluster *plan, arena *memory)
{
    const bool is_up = launcher_restart(self);
    if (is_up)
        print_ready(plan, memory);
    return is_up;
}

static bool run_status(launcher *self, const cluster *plan, arena *memory)
{
    (void)plan;
    static const struct {
        const char *name;
        bool is_number;
    } columns[] = {{"name", false},    {"role", false}, {"state", false}, {"pid", true},
                   {"restarts", true}, {"url", false},  {"remark", false}};
    role_statuses roles;
    const bool is_well = launcher_status(self, &roles);
    text_table *table = text_table_new();
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        text_table_add_column(table, columns[i].name, columns[i].is_number);
    VECTOR_EACH (each, roles) {
        const char *const cells[COUNT_OF(columns)] = {
            each->host->name,
            host_role_word(each->role),
            each->state,
            each->pid ? arena_printf(memory, "%d", each->pid) : "",
            each->pid || each->restarts ? arena_printf(memory, "%d", each->restarts) : "",
            cluster_role_url(each->host, each->role, memory),
            each->remark};
        for (size_t i = 0; i < COUNT_OF(cells); i++)
            text_table_add_cell(table, slice_of(cells[i]));
    }
    buffer out = {0};
    text_table_draw(table, &out);
    text_table_destroy(&table);
    const bool is_written = output_write(&out) != OUTPUT_FAILED;
    buffer_free(&out);
    return is_well && is_written;
}

static const struct action {
    const char *name;
    bool (*run)(launcher *self, const cluster *plan, arena *memory);
} actions[] = {
    {"up", run_up}, {"down", run_down}, {"status", run_status}, {"restart", run_restart}};

static int perform(const struct action *action, const cluster_settings *settings, operands rest,
                   arena *memory)
{
    static const role_options options = {takes, check, offer};
    const char *path = rest.items[1];
    config_lines lines;
    error err;
    cluster *plan = config_load(path, memory, &lines, &err)
                        ? cluster_from(lines, path, &options, memory, &err)
                        : NULL;
    if (!plan)
        return config_refuse(&err);
    VECTOR_EACH (host, plan->hosts)
        host->ssh = settings->ssh ? settings->ssh : host->ssh;

    launcher *self = launcher_new(plan, &(launcher_options){settings->timeout_s, say}, memory);
    for (int i = 2; i < rest.count; i++)
        if (!launcher_choose(self, rest.items[i], &err))
            return command_misused("%s", err.message);
    return action->run(self, plan, memory) ? EXIT_DONE : EXIT_FAILED;
}

static int run(const void *given, operands rest)
{
    const cluster_settings *settings = given;
    if (settings->ssh && !settings->ssh[strspn(settings->ssh, " \t")])
        return command_misused("--ssh needs a command");
    for (const struct action *each = actions; each < actions + COUNT_OF(actions); each++)
        if (strcmp(each->name, rest.items[0]) == 0) {
            arena *memory = arena_new();
            const int status = perform(each, settings, rest, memory);
            arena_destroy(&memory);
            return status;
        }
    return command_misused("expected up, down, status or restart, and not \"%s\"", rest.items[0]);
}

const command command_cluster = {
    .name = "cluster",
    .summary = "launch and manage the roles on several hosts",
    .usage = "up|down|status|restart FILE [NAME...] [OPTION...]",
    .details = "up       copies the program, keys and settings, and starts what is not running\n"
               "down     stops every role, and keeps the data\n"
               "status   shows each role; the exit status is 1 unless all is well\n"
               "restart  takes one role at a time, and waits until its replicas are in sync\n"
               "\n"
               "With names, it acts only on those hosts. In the file, any option of a role may\n"
               "stand above the hosts or under one:\n"
               "\n"
               "  sql = schema.sql\n"
               "  [a1]\n"
               "  host = admin@10.0.0.1\n"
               "  roles = broker, agent, replicate\n"
               "  [a2]\n"
               "  host = admin@10.0.0.2\n"
               "  max_memory_bytes = 8G\n",
    .options =
        (const option[]){
            OPTION("ssh", "COMMAND", OPTION_TEXT, cluster_settings, ssh,
                   "what reaches a host, given its name and a line for its shell (default the "
                   "file's, or ssh)"),
            OPTION("timeout", "SECONDS", OPTION_INTEGER, cluster_settings, timeout_s,
                   "how long to wait for a host, a role or its replicas (default 120)", .min = 1,
                   .max = 1000000),
            {0},
        },
    .min_operands = 2,
    .max_operands = OPERANDS_ANY,
    .defaults = &(const cluster_settings){.timeout_s = 120},
    .settings_bytes = sizeof(cluster_settings),
    .run = run,
};
