#include "sql/expr/utf8.h"

#include <utf8proc.h>

#define SHARP_S 0xdf

static char ascii_cased(char c, bool upper)
{
    char first = upper ? 'a' : 'A';
    return c >= first && c < first + 26 ? c ^ 0x20 : c;
}

void utf8_append_cased(slice text, bool upper, buffer *out)
{
    /* No mapping so much as doubles a character's bytes. */
    char *start = buffer_reserve(out, 2 * text.size + 4), *to = start;
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t size = 0;
        if (text.data[at] & 0x80)
            size = utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code);
        if (size <= 0) {
            *to++ = ascii_cased(text.data[at++], upper);
            continue;
        }
        /* utf8proc gives the sharp s a capital, which Unicode's simple mapping does not. */
        if (code != SHARP_S)
            code = upper ? utf8proc_toupper(code) : utf8proc_tolower(code);
        to += utf8proc_encode_char(code, (uint8_t *)to);
        at += size;
    }
    out->size += to - start;
}
