#include "deploy/config_text.h"

#include <ctype.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { SHOWN_BYTES = 60 };

/* Text that was copied from a web page may have no-break spaces for its blanks. */
static char *skip_blanks(char *at)
{
    for (at += strspn(at, BLANKS); strncmp(at, NO_BREAK_SPACE, 2) == 0; at += strspn(at, BLANKS))
        at += 2;
    return at;
}

static char *trim(char *text)
{
    text = skip_blanks(text);
    char *end = text;
    while (*skip_blanks(end))
        end = skip_blanks(end) + 1;
    *end = 0;
    return text;
}

static bool ends_line(char *at)
{
    at = skip_blanks(at);
    return !*at || *at == '#';
}

/* Quotes around the whole value keep its blanks and its #. Others, as in a command, are text. */
static bool parse_value(char *text, config_line *line, arena *memory, error *err)
{
    text = skip_blanks(text);
    if (*text == '"' || *text == '\'') {
        char *close = strchr(text + 1, *text);
        if (!close)
            return error_set(err, SQLSTATE_SYNTAX, "the quote is not closed");
        if (ends_line(close + 1)) {
            close[1] = 0;
            line->written = text;
            line->value = arena_strndup(memory, text + 1, (size_t)(close - text - 1));
            return true;
        }
    }
    for (char *at = text; *at; at++)
        if (*at == '#' && (at == text || isblank((uint8_t)at[-1]))) {
            *at = 0;
            break;
        }
    line->written = line->value = trim(text);
    return true;
}

static bool parse_heading(char *text, config_line *line, error *err)
{
    char *close = strchr(text, ']');
    if (!close || !ends_line(close + 1))
        return error_set(err, SQLSTATE_SYNTAX, "a heading is [NAME], on a line of its own");
    *close = 0;
    line->is_heading = true;
    line->name = trim(text + 1);
    return true;
}

static bool parse_setting(char *text, config_line *line, arena *memory, error *err)
{
    char *end = text;
    while (isalnum((uint8_t)*end) || *end == '_' || *end == '-')
        end++;
    char *rest = skip_blanks(end);
    if (end == text || (*rest != '=' && !ends_line(rest)))
        return error_set(err, SQLSTATE_SYNTAX, "expected `name = value`, and not \"%s\"",
                         slice_printable(slice_of(text), SHOWN_BYTES, memory));
    char *name = arena_strndup(memory, text, (size_t)(end - text));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower(*at));
    line->name = name;
    return parse_value(rest + (*rest == '='), line, memory, err);
}

static bool check_once(const config_lines *earlier, const config_line *line, error *err)
{
    for (size_t i = earlier->count; i-- > 0 && !earlier->items[i].is_heading;)
        if (strcmp(earlier->items[i].name, line->name) == 0)
            return error_set(err, SQLSTATE_SYNTAX, "%s is already set on line %d", line->name,
                             earlier->items[i].number);
    return true;
}

/* Takes the first line off `text`, whichever way it ends. */
static slice take_line(slice *text)
{
    size_t size = 0;
    while (size < text->size && text->data[size] != '\n' && text->data[size] != '\r')
        size++;
    const slice line = {text->data, size};
    size += size + 1 < text->size && memcmp(text->data + size, "\r\n", 2) == 0;
    size += size < text->size;
    *text = (slice){text->data + size, text->size - size};
    return line;
}

bool config_parse(slice text, const char *path, arena *memory, config_lines *out, error *err)
{
    *out = (config_lines){0};
    for (int number = 1; text.size > 0; number++) {
        const slice bytes = take_line(&text);
        if (memchr(bytes.data, 0, bytes.size))
            return config_error(err, path, number, "this is not text");
        char *content = trim(arena_strndup(memory, bytes.data, bytes.size));
        if (ends_line(content) || *content == ';')
            continue;
        config_line line = {.number = number};
        if (*content == '['
                ? !parse_heading(content, &line, err)
                : !parse_setting(content, &line, memory, err) || !check_once(out, &line, err))
            return error_context(err, "%s:%d", path, number);
        ARENA_PUSH(memory, *out, line);
    }
    return true;
}
