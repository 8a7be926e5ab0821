#include "cli/sql/backslash.h"

#include <stdio.h>

#include "base/scan.h"
#include "base/value_text.h"
#include "cli/output/terminal.h"

typedef struct backslash backslash;

typedef struct {
    const backslash *command;
    script *session;
    const char *argument; /* empty if there is none */
    arena *memory;
} invocation;

struct backslash {
    const char *name, *argument;
    const char *help; /* NULL for another name of a command that is listed */
    backslash_status (*run)(const invocation *call);
    const char *listing; /* the statements that it runs without an argument */
    const char *lead;    /* of the statement that it runs with one */
};

static backslash_status misuse(const invocation *call)
{
    terminal_say("usage: %s %s", call->command->name, call->command->argument);
    return BACKSLASH_FAILED;
}

static backslash_status end_aside(const invocation *call, script *aside, script_status status)
{
    call->session->is_aborted = aside->is_aborted;
    script_free(aside);
    return status == SCRIPT_FAILED ? BACKSLASH_FAILED : BACKSLASH_DONE;
}

static backslash_status run_sql(const invocation *call)
{
    const char *text = *call->argument ? call->command->lead : call->command->listing;
    if (!text)
        return misuse(call);
    script aside = script_beside(call->session, NULL);
    const char *sql = arena_printf(call->memory, "%s%s", text, call->argument);
    return end_aside(call, &aside, script_run_text(&aside, slice_of(sql)));
}

static backslash_status run_file(const invocation *call)
{
    if (!*call->argument)
        return misuse(call);
    script aside = script_beside(call->session, call->argument);
    return end_aside(call, &aside, script_run_file(&aside));
}

/* With no argument it goes to the opposite. */
static backslash_status turn(const invocation *call, const char *subject, bool *is_on)
{
    value given = {.as_bool = !*is_on};
    error ignored;
    if (*call->argument &&
        !value_parse(TYPE(TYPE_BOOLEAN), slice_of(call->argument), call->memory, &given, &ignored))
        return misuse(call);
    *is_on = given.as_bool;
    terminal_say("%s is %s.", subject, *is_on ? "on" : "off");
    return BACKSLASH_DONE;
}

static backslash_status turn_timing(const invocation *call)
{
    return turn(call, "Timing", &call->session->is_timed);
}

static backslash_status turn_records(const invocation *call)
{
    bool is_on = call->session->format == PRINT_RECORDS;
    const backslash_status status = turn(call, "Expanded display", &is_on);
    if (status == BACKSLASH_DONE)
        call->session->format = is_on ? PRINT_RECORDS : PRINT_TABLE;
    return status;
}

static backslash_status choose_format(const invocation *call)
{
    const char *words = PRINT_TEXT_FORMATS;
    for (print_format format = 0; *words; format++) {
        const slice word = {words, strcspn(words, "|")};
        if (slice_is_word(word, call->argument)) {
            call->session->format = format;
            return BACKSLASH_DONE;
        }
        words += word.size + (words[word.size] == '|');
    }
    return misuse(call);
}

static backslash_status show_connection(const invocation *call)
{
    terminal_say("Connected to %s.", weir_url(call->session->client));
    return BACKSLASH_DONE;
}

static backslash_status drop_statement(const invocation *call)
{
    script_reset(call->session);
    return BACKSLASH_DONE;
}

static backslash_status quit(const invocation *call)
{
    (void)call;
    return BACKSLASH_QUIT;
}

static backslash_status show_help(const invocation *call);

static const backslash commands[] = {
    {"\\d", "[NAME]", "list the streams and CTables, or one's columns", run_sql,
     "SHOW STREAMS; SHOW CTABLES", "DESCRIBE "},
    {"\\d+", "NAME", "show a definition", run_sql, NULL, "SHOW CREATE "},
    {"\\dt", "", "list the CTables", run_sql, "SHOW CTABLES", NULL},
    {"\\ds", "", "list the streams", run_sql, "SHOW STREAMS", NULL},
    {"\\dv", "", "list the views", run_sql, "SHOW VIEWS", NULL},
    {"\\di", "", "list the indexes", run_sql, "SHOW INDEXES", NULL},
    {"\\df", "", "list the procedures", run_sql, "SHOW PROCEDURES", NULL},
    {"\\i", "FILE", "run the statements in a file", .run = run_file},
    {"\\timing", "[on|off]", "say how long each statement takes", .run = turn_timing},
    {"\\x", "[on|off]", "print a line for each column", .run = turn_records},
    {"\\format", PRINT_TEXT_FORMATS, "choose how rows are printed", .run = choose_format},
    {"\\r", "", "drop the statement that is being typed", .run = drop_statement},
    {"\\conninfo", "", "show the agent's address", .run = show_connection},
    {"\\?", "", "show this text", .run = show_help},
    {"\\h", "", NULL, .run = show_help},
    {"\\q", "", "leave, as do quit, exit and Ctrl-D", .run = quit},
    {"\\quit", "", NULL, .run = quit},
};

static backslash_status show_help(const invocation *call)
{
    fputs("End a statement with a semicolon; it may span lines. Tab completes a name.\n"
          "Ctrl-C stops a query, or drops what was typed. Ctrl-R searches the history.\n\n",
          stderr);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].help)
            fprintf(stderr, "  %-32s %s\n",
                    arena_printf(call->memory, "%s %s", commands[i].name, commands[i].argument),
                    commands[i].help);
    return BACKSLASH_DONE;
}

const char *backslash_name(size_t index)
{
    return index < COUNT_OF(commands) ? commands[index].name : NULL;
}

static bool is_part_of_name(char c)
{
    return !is_space(c);
}

backslash_status backslash_run(script *session, slice line)
{
    scanner in = scan_start(line);
    while (!scan_done(&in) && in.end[-1] == ';')
        in.end--;
    const slice name = scan_while(&in, is_part_of_name);
    const slice argument = slice_trim((slice){in.at, (size_t)(in.end - in.at)});
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!slice_is(name, commands[i].name))
            continue;
        arena *memory = arena_new();
        const backslash_status status = commands[i].run(&(invocation){
            &commands[i], session, arena_strndup(memory, argument.data, argument.size), memory});
        arena_destroy(&memory);
        return status;
    }
    terminal_say("there is no command %.*s; \\? lists them", SLICE_ARGS(name));
    return BACKSLASH_FAILED;
}
