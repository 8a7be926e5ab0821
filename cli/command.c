/* Options from the command line, a configuration file and the environment, and --help. */
#include "cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/suggest.h"
#include "cli/config.h"
#include "cli/output/terminal.h"

enum {
    MAX_OPTIONS = 64,
    CODE_HELP = 'h',
    CODE_FIRST_LONG = 256,
    HELP_INDENT = 30,
    HELP_WIDTH = 100,
    KEEP_GOING = -1, /* in the place of an exit status */
};

static const command *running;

__attribute__((format(printf, 1, 0))) static void note(const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    terminal_say("weir%s%s: %s", running ? " " : "", running ? running->name : "", text);
    free(text);
}

void command_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note(format, arguments);
    va_end(arguments);
}

int command_misused(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'weir%s%s --help'.\n", running ? " " : "", running ? running->name : "");
    return EXIT_USAGE;
}

int command_failed(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note(format, arguments);
    va_end(arguments);
    return EXIT_FAILED;
}

int command_error(const error *cause)
{
    return command_failed("%s (SQLSTATE %s)", cause->message, cause->code);
}

static void print_option(const option *self)
{
    int at = self->letter ? printf("  -%c, ", self->letter) : printf("      ");
    at += printf("--%s%s%s", self->name, self->argument ? " " : "",
                 self->argument ? self->argument : "");
    bool needs_own_line = at + 2 > HELP_INDENT;
    for (const char *word = self->help; *word; word += strspn(word, " ")) {
        int size = (int)strcspn(word, " ");
        if (needs_own_line || at + 1 + size > HELP_WIDTH) {
            putchar('\n');
            at = 0;
            needs_own_line = false;
        }
        at += printf("%*s%.*s", at < HELP_INDENT ? HELP_INDENT - at : 1, "", size, word);
        word += size;
    }
    putchar('\n');
}

static int print_help(const command *self)
{
    printf("Usage: weir %s %s\n\n%c%s.\n\n", self->name, self->usage, toupper(self->summary[0]),
           self->summary + 1);
    for (const option *each = self->options; each->name; each++)
        print_option(each);
    print_option(&(option){.name = "help", .letter = CODE_HELP, .help = "show this text"});
    if (self->details)
        printf("\n%s", self->details);
    return EXIT_DONE;
}

/* The word's place in a list such as "csv|json", or -1. */
static int find_choice(const char *choices, const char *word)
{
    for (int place = 0; *choices; place++) {
        size_t size = strcspn(choices, "|");
        if (size == strlen(word) && strncasecmp(choices, word, size) == 0)
            return place;
        choices += size + (choices[size] == '|');
    }
    return -1;
}

static bool parse_integer(const option *self, const char *text, int64_t *out, error *err)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    bool is_number = end != text, fits = errno == 0;
    if (self->kind == OPTION_BYTES && *end) {
        int unit = find_choice("k|kB|KiB|M|MB|MiB|G|GB|GiB|T|TB|TiB", end + strspn(end, " "));
        is_number = is_number && unit >= 0;
        fits = fits && is_number &&
               !__builtin_mul_overflow(number, INT64_C(1024) << unit / 3 * 10, &number);
    } else if (*end) {
        is_number = false;
    }
    if (!is_number)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "\"%s\" is not %s", text,
                         self->kind == OPTION_BYTES ? "a size such as 4096, 64k or 16M"
                                                    : "a whole number");
    if (!fits || number < self->min || number > self->max)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "%s is not between %" PRId64 " and %" PRId64,
                         text, self->min, self->max);
    *out = number;
    return true;
}

static bool set_option(const option *self, const char *text, void *settings, error *err)
{
    void *setting = (char *)settings + self->offset;
    switch (self->kind) {
    case OPTION_FLAG: {
        int place = find_choice("false|true|no|yes|off|on|0|1", text && *text ? text : "true");
        *(bool *)setting = place % 2 == 1;
        return place >= 0 ||
               error_set(err, SQLSTATE_BAD_PARAMETER, "\"%s\" is neither true nor false", text);
    }
    case OPTION_TEXT:
        *(const char **)setting = text;
        return true;
    case OPTION_INTEGER:
    case OPTION_BYTES:
        return parse_integer(self, text, setting, err);
    case OPTION_REAL: {
        char *end;
        double number = *(double *)setting = strtod(text, &end);
        return (!*end && isfinite(number) && number > 0) ||
               error_set(err, SQLSTATE_BAD_PARAMETER, "\"%s\" is not a number above 0", text);
    }
    case OPTION_CHOICE:
        return (*(int *)setting = find_choice(self->argument, text)) >= 0 ||
               error_set(err, SQLSTATE_BAD_PARAMETER, "\"%s\" is not one of %s", text,
                         self->argument);
    case OPTION_CUSTOM:
        return self->set(setting, self->name, text, err);
    case OPTION_CONFIG:
        return true;
    }
    UNREACHABLE();
}

/* One run of the parser. */
typedef struct {
    const command *command;
    void *settings;
    bool is_given[MAX_OPTIONS];
    const char *config_path;
    arena *memory;
} parser;

static const char *near_option(const parser *self, const char *typed, const char *prefix)
{
    suggestion near = {.typed = typed};
    for (const option *each = self->command->options; each->name; each++)
        suggestion_offer(&near, each->name);
    return near.best ? arena_printf(self->memory, "; did you mean %s%s?", prefix, near.best) : "";
}

static int refuse_flag(const parser *self, int code, const char *argument)
{
    if (code == ':')
        return command_misused("%s needs a value", argument);
    if (optopt > 0 && optopt < CODE_FIRST_LONG && strncmp(argument, "--", 2) != 0)
        return command_misused("there is no option -%c", optopt);
    const char *flag = arena_strndup(self->memory, argument, strcspn(argument, "="));
    if (optopt)
        return command_misused("%s takes no value", flag);
    return command_misused("there is no option %s%s", flag,
                           near_option(self, flag + strspn(flag, "-"), "--"));
}

static int read_flags(parser *self, int argc, char **argv)
{
    const option *options = self->command->options;
    struct option longs[2 * MAX_OPTIONS + 2] = {{"help", no_argument, NULL, CODE_HELP}};
    char letters[2 * MAX_OPTIONS + 3] = ":h";
    int place_of_letter[CODE_FIRST_LONG] = {0};
    for (int i = 0, count = 1; options[i].name; i++) {
        ASSERT(i < MAX_OPTIONS);
        struct option flag = {options[i].name, options[i].argument != NULL, NULL,
                              CODE_FIRST_LONG + i};
        longs[count++] = flag;
        char *underscored = arena_strdup(self->memory, flag.name);
        for (char *dash; (dash = strchr(underscored, '-'));)
            *dash = '_';
        flag.name = underscored;
        longs[count++] = flag;
        if (options[i].letter) {
            sprintf(strchr(letters, 0), "%c%s", options[i].letter, flag.has_arg ? ":" : "");
            place_of_letter[(uint8_t)options[i].letter] = i;
        }
    }

    optind = 0; /* starts getopt afresh */
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        if (code == CODE_HELP)
            return print_help(self->command);
        if (code == '?' || code == ':')
            return refuse_flag(self, code, argv[optind - 1]);
        int place = code >= CODE_FIRST_LONG ? code - CODE_FIRST_LONG : place_of_letter[code];
        if (options[place].is_single && self->is_given[place])
            return command_misused("--%s can be given only once", options[place].name);
        error err;
        if (!set_option(&options[place], optarg, self->settings, &err))
            return command_misused("--%s: %s", options[place].name, err.message);
        self->is_given[place] = true;
        if (options[place].kind == OPTION_CONFIG)
            self->config_path = optarg;
    }
    return KEEP_GOING;
}

const option *command_find_option(const command *self, const char *name)
{
    for (const option *each = self->options; each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static bool set_from_file(const option *self, const char *value, void *settings, error *err)
{
    if (self->kind != OPTION_FLAG && !*value)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "a value is needed");
    return set_option(self, value, settings, err);
}

bool command_check_setting(const command *self, const char *name, const char *value, error *err)
{
    void *scratch = memory_zeroed(self->settings_bytes);
    const bool is_valid = set_from_file(command_find_option(self, name), value, scratch, err);
    free(scratch);
    return is_valid;
}

static int read_config(parser *self)
{
    const char *path = self->config_path;
    config_lines lines;
    error err;
    if (!config_load(path, self->memory, &lines, &err))
        return config_refuse(&err);
    VECTOR_EACH (line, lines) {
        if (line->is_heading)
            return command_misused("%s:%d: headings are for the files of 'weir cluster'", path,
                                   line->number);
        const option *found = command_find_option(self->command, line->name);
        if (!found || found->kind == OPTION_CONFIG)
            return command_misused("%s:%d: there is no setting \"%s\"%s", path, line->number,
                                   line->name, near_option(self, line->name, ""));
        if (!self->is_given[found - self->command->options] &&
            !set_from_file(found, line->value, self->settings, &err))
            return command_misused("%s:%d: %s: %s", path, line->number, line->name, err.message);
    }
    return KEEP_GOING;
}

static int read_environment(parser *self)
{
    for (const option *each = self->command->options; each->name; each++) {
        const char *text = each->variable ? getenv(each->variable) : NULL;
        error err;
        if (text && *text && !set_option(each, text, self->settings, &err))
            return command_misused("%s: %s", each->variable, err.message);
    }
    return KEEP_GOING;
}

static int check_operands(const command *self, operands rest)
{
    if (rest.count < self->min_operands)
        return command_misused("expected %s", self->usage);
    if (rest.count > self->max_operands)
        return command_misused("did not expect \"%s\"", rest.items[self->max_operands]);
    return KEEP_GOING;
}

int command_main(const command *self, int argc, char **argv)
{
    running = self;
    parser reading = {.command = self, .memory = arena_new()};
    reading.settings = arena_copy(reading.memory, self->defaults, self->settings_bytes);

    int status = read_environment(&reading);
    if (status == KEEP_GOING)
        status = read_flags(&reading, argc, argv);
    operands rest = {argv + optind, argc - optind};
    if (status == KEEP_GOING)
        status = check_operands(self, rest);
    if (status == KEEP_GOING && reading.config_path)
        status = read_config(&reading);
    if (status == KEEP_GOING)
        status = self->run(reading.settings, rest);

    arena_destroy(&reading.memory);
    return status;
}
