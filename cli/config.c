#include "cli/config.h"

#include "cli/command.h"
#include "topics/input/source.h"

enum { MAX_CONFIG_BYTES = 1 << 20 };

bool config_load(const char *path, arena *memory, config_lines *out, error *err)
{
    source *text = source_open(path, -1, err);
    if (!text)
        return false;
    bool is_read = source_expect_text(text, err);
    while (is_read && !source_ended(text) && source_window(text).size <= MAX_CONFIG_BYTES)
        is_read = source_fill(text, err);
    if (is_read && source_window(text).size > MAX_CONFIG_BYTES)
        is_read = error_set(err, SQLSTATE_LIMIT, "it is over 1 MiB, and so no list of settings");
    if (!is_read)
        error_prepend(err, "%s", path);
    is_read = is_read && config_parse(source_window(text), path, memory, out, err);
    source_close(&text);
    return is_read;
}

int config_refuse(const error *cause)
{
    if (error_is(cause, SQLSTATE_NO_FILE) || error_is(cause, SQLSTATE_IO))
        return command_failed("%s", cause->message);
    return command_misused("%s", cause->message);
}
