/* The `weir` command: finds the subcommand and runs it. */
#include <czmq.h>
#include <sys/resource.h>

#include "base/suggest.h"
#include "base/version.h"
#include "cli/command.h"

static const command *const commands[] = {
    &command_up,     &command_sql,    &command_pub,       &command_sub,     &command_status,
    &command_broker, &command_agent,  &command_replicate, &command_cluster, &command_host,
    &command_keys,   &command_backup, &command_restore,   &command_check,
};

static void print_overview(FILE *out)
{
    fputs("Usage: weir COMMAND [OPTION...]\n\n"
          "Continuous SQL on streams of events, with the results kept in keyed tables.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'weir COMMAND --help' describes a command, and 'weir --version' gives the version.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but some rows rejected.\n",
          out);
}

static int run_command(int argc, char **argv)
{
    suggestion near = {.typed = argv[0]};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, argv[0]) == 0)
            return command_main(commands[i], argc, argv);
        suggestion_offer(&near, commands[i]->name);
    }
    if (argv[0][0] == '-')
        return command_misused("expected a command before %s", argv[0]);
    if (near.best)
        return command_misused("there is no command \"%s\"; did you mean \"%s\"?", argv[0],
                               near.best);
    return command_misused("there is no command \"%s\"", argv[0]);
}

/* Connections, log segments and history segments each take one, and nothing here uses select(). */
static void allow_all_descriptors(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void prepare_process(void)
{
    allow_all_descriptors();
    memory_tune_for_batches();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and is reported like any other */
    zsys_handler_set(NULL);   /* or CZMQ takes SIGINT and SIGTERM for itself */
}

int main(int argc, char **argv)
{
    prepare_process();
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    if (strcmp(first, "--version") == 0 || strcmp(first, "version") == 0) {
        puts("weir " WEIR_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    print_overview(stdout);
    return EXIT_DONE;
}
