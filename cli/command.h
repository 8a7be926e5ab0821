/* What the subcommands of `weir` share. Each has a struct of settings and a table of options that
 * fill it; the table drives the parser, --help and the configuration file. */
#pragma once

#include "base/memory.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_REJECTED = 3 };

/* Beside each kind, the type of the setting that it fills. */
typedef enum {
    OPTION_FLAG,    /* bool */
    OPTION_TEXT,    /* const char * */
    OPTION_INTEGER, /* int64_t, from `min` to `max` */
    OPTION_BYTES,   /* the same, also written as 64k, 16M or 1GiB */
    OPTION_REAL,    /* double, finite and above 0 */
    OPTION_CHOICE,  /* int: which of the words in `argument`, such as "csv|json", from 0 */
    OPTION_CONFIG,  /* none: names a file that gives the options the command line leaves out */
    OPTION_CUSTOM,  /* whatever `set` takes; a flag if it has no argument */
} option_kind;

typedef struct {
    const char *name;     /* without its dashes; NULL ends a table */
    const char *argument; /* what --help calls its value; NULL for a flag */
    option_kind kind;
    char letter;    /* its short form, if it has one */
    bool is_single; /* a second use is refused, as it would silently drop the first */
    size_t offset;  /* of its setting */
    const char *help;
    int64_t min, max;
    const char *variable; /* in the environment, which gives the value if nothing else does */
    bool (*set)(void *setting, const char *name, const char *text, error *err);
} option;

/* A row of a table, after which `.letter`, `.min`, `.max` or `.variable` may follow the help:
 *     OPTION("count", "N", OPTION_INTEGER, sub_settings, count, "stop after N", .max = 9) */
#define OPTION(name_, argument_, kind_, type, member, ...)                                         \
    {                                                                                              \
        .name = (name_), .argument = (argument_), .kind = (kind_),                                 \
        .offset = offsetof(type, member), .help = __VA_ARGS__                                      \
    }

#define DEFAULT_URL "tcp://127.0.0.1:7400"

/* For every client command. Its defaults must have `.url = DEFAULT_URL`. */
#define OPTION_URL(type)                                                                           \
    OPTION("url", "URL", OPTION_TEXT, type, url,                                                   \
           "an agent, or several with commas (default $WEIR_URL, or " DEFAULT_URL ")",             \
           .variable = "WEIR_URL"),                                                                \
        LOGIN_OPTION("keys", "DIR", "WEIR_KEYS",                                                   \
                     "the key directory, for a cluster that has keys (default $WEIR_KEYS)"),       \
        LOGIN_OPTION("user", "NAME", "WEIR_USER",                                                  \
                     "log in with $WEIR_PASSWORD, or be asked for it (default $WEIR_USER, or "     \
                     "whoever has the directory's secret key)")

/* It fills no setting; see login.h. */
#define LOGIN_OPTION(name_, argument_, variable_, help_)                                           \
    {                                                                                              \
        .name = (name_), .argument = (argument_), .kind = OPTION_CUSTOM, .help = (help_),          \
        .variable = (variable_), .set = login_set_option                                           \
    }
bool login_set_option(void *setting, const char *name, const char *text, error *err);

/* What is left of the command line after the options. */
typedef struct {
    char **items;
    int count;
} operands;

#define OPERANDS_ANY INT32_MAX

typedef struct {
    const char *name;
    const char *summary; /* one line, for the list of commands */
    const char *usage;   /* what follows the name: "TOPIC [FILE...] [OPTION...]" */
    const char *details; /* whole lines for the end of --help; may be NULL */
    const option *options;
    int min_operands, max_operands;
    const void *defaults; /* the settings before any option */
    size_t settings_bytes;
    /* Returns the exit status. */
    int (*run)(const void *settings, operands rest);
} command;

extern const command command_up, command_broker, command_agent, command_replicate, command_sql,
    command_pub, command_sub, command_status, command_keys, command_cluster, command_host,
    command_backup, command_restore, command_check;

/* Parses the arguments, of which the first is the command's name, and runs it or prints its help.
 * Returns the exit status. */
int command_main(const command *self, int argc, char **argv);

/* NULL if it has no option of that name. */
const option *command_find_option(const command *self, const char *name);
/* Whether a configuration file could give that option this value. */
bool command_check_setting(const command *self, const char *name, const char *value, error *err);

/* Each prints a line on standard error, after "weir NAME: ". The last three return an exit status:
 * EXIT_USAGE, with a pointer to --help, and EXIT_FAILED. */
PRINTF_LIKE(1) void command_note(const char *format, ...);
PRINTF_LIKE(1) int command_misused(const char *format, ...);
PRINTF_LIKE(1) int command_failed(const char *format, ...);
int command_error(const error *cause);

/* From now on SIGINT and SIGTERM ask for a stop and interrupt any system call that waits. A second
 * one, when the first has gone unanswered for a while, ends the process. SIGPIPE is always ignored.
 */
void stop_signals_catch(void);
bool stop_requested(void);
/* Readable while a stop is requested, so that a wait that starts after the signal still ends. */
int stop_descriptor(void);
/* Has the signal handler also call `wake`, which must be safe there; NULL ends that. */
void stop_signals_forward(void (*wake)(void));
/* Forgets the request, as a shell does once it has cancelled a query. */
void stop_clear(void);
