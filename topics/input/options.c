#include "topics/input/options.h"

#include "base/scan.h"
#include "base/suggest.h"
#include "base/value_text.h"

typedef struct choice {
    const char *name, *argument;
    bool (*set)(input_options *options, const struct choice *self, slice text, error *err);
} choice;

/* The word's place, from 1, in an argument such as "csv|json". The enumerations count alike. */
static int find_word(const choice *self, slice text, error *err)
{
    const char *words = self->argument;
    for (int place = 1; *words; place++) {
        size_t size = strcspn(words, "|");
        if (size == text.size && strncasecmp(words, text.data, size) == 0)
            return place;
        words += size + (words[size] == '|');
    }
    error_fill_quoting(err, SQLSTATE_BAD_PARAMETER, "", text, "");
    const error quoted = *err;
    error_fill(err, SQLSTATE_BAD_PARAMETER, "%s is not one of %s", quoted.message, self->argument);
    return 0;
}

static bool set_format(input_options *options, const choice *self, slice text, error *err)
{
    return (options->format = (input_format)find_word(self, text, err)) != INPUT_DETECT;
}

static bool set_decimal(input_options *options, const choice *self, slice text, error *err)
{
    return (options->decimal = (decimal_mark)find_word(self, text, err)) != DECIMAL_MARK_UNKNOWN;
}

static bool set_date_order(input_options *options, const choice *self, slice text, error *err)
{
    return (options->date_order = (date_order)find_word(self, text, err)) != DATE_ORDER_UNKNOWN;
}

static bool set_epoch(input_options *options, const choice *self, slice text, error *err)
{
    static const int64_t units_ns[] = {0, 1000000000, 1000000, 1000, 1};
    return (options->epoch_unit_ns = units_ns[find_word(self, text, err)]) != 0;
}

static bool set_delimiter(input_options *options, const choice *self, slice text, error *err)
{
    (void)self;
    if (slice_is(text, "tab") || slice_is(text, "\\t"))
        text = slice_of("\t");
    if (text.size != 1 || strchr("\"\r\n", *text.data) || *text.data & 0x80)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "give one ASCII character other than a quote, or \"tab\"");
    options->delimiter = *text.data;
    return true;
}

static bool set_null(input_options *options, const choice *self, slice text, error *err)
{
    (void)self;
    if (text.size >= sizeof options->null_text)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "give at most %zu bytes",
                         sizeof options->null_text - 1);
    *(char *)mempcpy(options->null_text, text.data, text.size) = '\0';
    return true;
}

static bool set_no_header(input_options *options, const choice *self, slice text, error *err)
{
    (void)self;
    value flag = {.as_bool = true};
    if (text.size > 0 && !value_parse(TYPE(TYPE_BOOLEAN), text, NULL, &flag, err))
        return error_quoting(err, SQLSTATE_BAD_PARAMETER, "", text, " is neither true nor false");
    options->no_header = flag.as_bool;
    return true;
}

#define CHOICE(identifier, name, argument, help) {name, argument, set_##identifier},
static const choice choices[] = {INPUT_CHOICES(CHOICE)};

static char *replace(char *text, char old, char new)
{
    for (char *at = text; (at = strchr(at, old));)
        *at = new;
    return text;
}

static const choice *find_choice(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcmp(choices[i].name, name) == 0)
            return &choices[i];
    return NULL;
}

static bool no_such_choice(const char *name, arena *memory, error *err)
{
    suggestion near = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        suggestion_offer(&near, replace(arena_strdup(memory, choices[i].name), '-', '_'));
    return error_quoting(err, SQLSTATE_BAD_PARAMETER, "there is no option ", slice_of(name),
                         near.best ? arena_printf(memory, "; did you mean %s?", near.best) : "");
}

bool input_options_set(input_options *self, const char *name, const char *text, error *err)
{
    arena *memory = arena_new();
    const choice *found = find_choice(replace(arena_strdup(memory, name), '_', '-'));
    bool ok = found ? found->set(self, found, slice_of(text ? text : ""), err) ||
                          (self->is_from_query && error_context(err, "%s", name))
                    : no_such_choice(name, memory, err);
    arena_destroy(&memory);
    return ok;
}

const char *input_options_spell(const input_options *self, const char *name, arena *memory)
{
    const choice *found = find_choice(name);
    ASSERT(found);
    const char *lead = !found->argument ? "" : self->is_from_query ? "=" : " ";
    return arena_printf(memory, "%s%s%s%s", self->is_from_query ? "?" : "--",
                        self->is_from_query ? replace(arena_strdup(memory, name), '-', '_') : name,
                        lead, found->argument ? found->argument : "");
}

const char *input_options_hint_null(const input_options *self, slice cell, arena *memory)
{
    static const char *const usual[] = {"na", "n/a", "#n/a", "null", "none", "nil", "\\n", "-"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (slice_is_word(slice_trim(cell), usual[i]))
            return arena_printf(memory, "; if that means NULL, say so with %s",
                                input_options_spell(self, "null", memory));
    return "";
}
