#include "sql/expr/regex_lead.h"

#include "base/scan.h"
#include "sql/expr/byte_search.h"
#include "sql/expr/utf8.h"

#define MIN_WORD_BYTES 3

static bool is_ordinary(char c)
{
    return c > 0 && !strchr("\\^$.[]|()?*+{}", c);
}

static bool is_in_plain_group(char c)
{
    return is_ordinary(c) || c == '|' || c == '^';
}

static bool is_in_plain_class(char c)
{
    return c > 0 && !strchr("\\^[]", c);
}

static bool has_any(slice text, const char *characters)
{
    for (size_t at = 0; at < text.size; at++)
        if (strchr(characters, text.data[at]))
            return true;
    return false;
}

regex_lead regex_lead_of(slice pattern)
{
    scanner in = {pattern.data, pattern.data + pattern.size};
    regex_lead lead = {0};
    if (scan_take(&in, '(')) {
        in.at += scan_peek(&in, 0) == '?' && scan_peek(&in, 1) == ':' ? 2 : 0;
        lead.most_ahead = scan_while(&in, is_in_plain_group).size;
        if (!scan_take(&in, ')'))
            return (regex_lead){0};
    } else if (scan_take(&in, '[')) {
        lead.most_ahead = 1;
        if (scan_while(&in, is_in_plain_class).size == 0 || !scan_take(&in, ']'))
            return (regex_lead){0};
    }
    lead.word = scan_while(&in, is_ordinary);
    slice rest = {in.at, in.end - in.at};
    /* An alternative can do without the word, and a quantifier without its last character. An
     * escape or a comment can stand between the two. */
    if (lead.word.size <= MIN_WORD_BYTES || has_any(rest, "|") ||
        memmem(rest.data, rest.size, "\\G", 2))
        return (regex_lead){0};
    lead.word.size--;
    return lead;
}

bool regex_lead_skip(const regex_lead *self, slice text, size_t *from)
{
    if (self->word.size == 0)
        return true;
    const char *found = bytes_find((slice){text.data + *from, text.size - *from}, self->word);
    if (!found)
        return false;
    size_t start = found - text.data;
    start -= MIN(self->most_ahead, start - *from);
    while (start > *from && utf8_continues(text.data[start]))
        start--;
    *from = start;
    return true;
}
