/* Text that is safe to show on a terminal, whoever wrote it. */
#pragma once

#include "base/buffer.h"

/* Appends the text with an escape, such as \n, \x1B or \u202E, for each control character and each
 * byte that is not UTF-8. Returns its width. */
size_t terminal_escape(slice text, buffer *out);
/* The same for JSON, which keeps its meaning. */
void terminal_escape_json(slice text, buffer *out);
bool terminal_is_safe(slice text);

/* Prints a line on standard error, with those escapes. */
PRINTF_LIKE(1) void terminal_say(const char *format, ...);

/* Whether the user's locale has UTF-8. */
bool terminal_has_unicode(void);

/* Whether the byte of UTF-8 is not the first of its character. */
static inline bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}
