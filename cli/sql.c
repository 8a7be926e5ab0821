/* `weir sql`. */
#include <unistd.h>

#include "cli/command.h"
#include "cli/connection.h"
#include "cli/sql/backslash.h"
#include "cli/sql/shell.h"

typedef struct {
    const char *url, *statements, *file;
    int format;
    bool is_quiet, is_timed;
    int64_t max_statement_bytes;
} sql_settings;

static const option options[] = {
    OPTION("command", "SQL", OPTION_TEXT, sql_settings, statements, "run these statements",
           .letter = 'c', .is_single = true),
    OPTION("file", "FILE", OPTION_TEXT, sql_settings, file,
           "run the statements in this file; - is standard input", .letter = 'f',
           .is_single = true),
    OPTION("format", PRINT_TEXT_FORMATS, OPTION_CHOICE, sql_settings, format,
           "how rows are printed (default table)"),
    OPTION("quiet", NULL, OPTION_FLAG, sql_settings, is_quiet,
           "print no command tags or row counts", .letter = 'q'),
    OPTION("timing", NULL, OPTION_FLAG, sql_settings, is_timed,
           "say how long each statement takes"),
    OPTION("max-statement-bytes", "SIZE", OPTION_BYTES, sql_settings, max_statement_bytes,
           "how far to look for a statement's end (default 16M)", .min = 1, .max = 1 << 30),
    OPTION_URL(sql_settings),
    {0},
};

static int run_input(const sql_settings *settings, script *session)
{
    if (!settings->statements && !settings->file && isatty(STDIN_FILENO))
        return shell_run(session);
    if (settings->statements && *settings->statements == '\\')
        return backslash_run(session, slice_of(settings->statements)) == BACKSLASH_FAILED
                   ? EXIT_FAILED
                   : EXIT_DONE;
    const script_status status = settings->statements
                                     ? script_run_text(session, slice_of(settings->statements))
                                     : script_run_file(session);
    return status == SCRIPT_FAILED ? EXIT_FAILED : EXIT_DONE;
}

static int run(const void *given, operands rest)
{
    const sql_settings *settings = given;
    if (rest.count > 0)
        return command_misused("give statements with -c 'SQL', or a file with -f FILE");
    if (settings->statements && settings->file)
        return command_misused("give -c or -f, not both");
    const char *path = settings->file && strcmp(settings->file, "-") != 0 ? settings->file : NULL;
    script session = {.client = connection_open(settings->url),
                      .format = settings->format,
                      .file_name = path,
                      .max_statement_bytes = (size_t)settings->max_statement_bytes,
                      .is_quiet = settings->is_quiet,
                      .is_timed = settings->is_timed};
    int status = session.client ? run_input(settings, &session) : command_error(client_error());
    if (session.client && weir_in_transaction(session.client))
        command_note("the transaction had no COMMIT, and is rolled back");
    script_free(&session);
    connection_close(&session.client);
    return status;
}

const command command_sql = {
    .name = "sql",
    .summary = "run SQL statements, or a shell",
    .usage = "[-c SQL | -f FILE] [OPTION...]",
    .details = "Without -c or -f it reads standard input, which on a terminal is a shell.\n"
               "A script stops at its first error. Only rows go to standard output.\n"
               "A query on a stream goes on until its LIMIT, or until Ctrl-C.\n",
    .options = options,
    .max_operands = OPERANDS_ANY,
    .defaults = &(const sql_settings){.url = DEFAULT_URL,
                                      .format = PRINT_TABLE,
                                      .max_statement_bytes = 16 << 20},
    .settings_bytes = sizeof(sql_settings),
    .run = run,
};
