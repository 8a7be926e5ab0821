#include "cli/output/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "base/control_characters.h"

static void append_escape(slice bytes, utf8proc_int32_t point, bool as_json, buffer *out)
{
    const char first = *bytes.data;
    if (first == '\n' || first == '\r' || first == '\t')
        buffer_printf(out, "\\%c", first == '\n' ? 'n' : first == '\r' ? 'r' : 't');
    else if (bytes.size > 1 || as_json)
        buffer_printf(out, "\\u%04X", point < 0 ? 0xfffdU : (unsigned)point);
    else
        buffer_printf(out, "\\x%02X", (uint8_t)first);
}

static size_t escape(slice text, bool as_json, buffer *out)
{
    size_t width = 0;
    while (text.size > 0) {
        utf8proc_int32_t point;
        const utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, &point);
        const slice bytes = {text.data, (size_t)MAX(size, 1)};
        const size_t before = out->size;
        if (size > 0 && !control_character_size(bytes)) {
            buffer_append(out, bytes.data, bytes.size);
            width += (size_t)utf8proc_charwidth(point);
        } else {
            append_escape(bytes, point, as_json, out);
            width += out->size - before;
        }
        text = (slice){text.data + bytes.size, text.size - bytes.size};
    }
    return width;
}

size_t terminal_escape(slice text, buffer *out)
{
    return escape(text, false, out);
}

void terminal_escape_json(slice text, buffer *out)
{
    escape(text, true, out);
}

bool terminal_is_safe(slice text)
{
    for (size_t at = 0; at < text.size; at++)
        if (control_character_size((slice){text.data + at, text.size - at}))
            return false;
    return slice_is_text(text);
}

void terminal_say(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return;
    buffer line = {0};
    terminal_escape(slice_of(text), &line);
    fprintf(stderr, "%s\n", buffer_string(&line));
    buffer_free(&line);
    free(text);
}

bool terminal_has_unicode(void)
{
    locale_t chosen = newlocale(LC_CTYPE_MASK, "", NULL);
    if (!chosen)
        return false;
    const bool is_unicode = strcmp(nl_langinfo_l(CODESET, chosen), "UTF-8") == 0;
    freelocale(chosen);
    return is_unicode;
}
