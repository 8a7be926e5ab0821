/* Works in two passes over each token: one that finds where it ends and cannot fail, which is all
 * that splitting a script needs, and one that checks and decodes it. */
#include "sql/parse/lexer.h"

#include <strings.h>

#include <utf8proc.h>

#include "sql/parse/parser.h"

typedef struct {
    token_kind kind;
    size_t start, end;
    const char *unterminated; /* what the source ends inside, or NULL */
} extent;

static char char_at(slice source, size_t at)
{
    return at < source.size ? source.data[at] : '\0';
}

static bool pair_at(slice source, size_t at, const char pair[2])
{
    return char_at(source, at) == pair[0] && char_at(source, at + 1) == pair[1];
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char fold(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool starts_word(char c)
{
    return (fold(c) >= 'a' && fold(c) <= 'z') || c == '_' || (unsigned char)c >= 0x80;
}

static bool continues_tag(char c)
{
    return starts_word(c) || is_digit(c);
}

static bool continues_word(char c)
{
    return continues_tag(c) || c == '$';
}

static bool is_operator(char c)
{
    return is_one_of(c, "+-*/<>=~!@#%^&|`?");
}

static size_t skip(slice source, size_t at, bool (*wanted)(char))
{
    while (wanted(char_at(source, at)))
        at++;
    return at;
}

/* The scanners that look for a closing mark return 0 if there is none. */
static size_t scan_block_comment(slice source, size_t at)
{
    for (size_t depth = 0; at < source.size;) {
        if (pair_at(source, at, "/*")) {
            depth++;
            at += 2;
        } else if (pair_at(source, at, "*/")) {
            at += 2;
            if (--depth == 0)
                return at;
        } else {
            at++;
        }
    }
    return 0;
}

/* Stops at a comment that does not end. */
static size_t skip_blanks(slice source, size_t at)
{
    for (;;) {
        at = skip(source, at, is_space);
        if (pair_at(source, at, "--")) {
            while (at < source.size && !is_one_of(source.data[at], "\n\r"))
                at++;
            continue;
        }
        size_t end = pair_at(source, at, "/*") ? scan_block_comment(source, at) : 0;
        if (!end)
            return at;
        at = end;
    }
}

static size_t scan_quoted(slice source, size_t at, bool escapes)
{
    char quote = source.data[at++];
    while (at < source.size) {
        char c = source.data[at++];
        if ((escapes && c == '\\') || (c == quote && char_at(source, at) == quote)) {
            at++;
        } else if (c == quote) {
            /* Strings with only space and a line break between them are one string. */
            size_t next = skip(source, at, is_space);
            if (quote != '\'' || char_at(source, next) != quote ||
                !memchr(source.data + at, '\n', next - at))
                return at;
            at = next + 1;
        }
    }
    return 0;
}

/* The size of the $tag$ at `at`, or 0. */
static size_t dollar_tag_size(slice source, size_t at)
{
    size_t end = skip(source, at + 1, continues_tag);
    return char_at(source, end) == '$' ? end + 1 - at : 0;
}

static size_t scan_dollar_quoted(slice source, size_t at)
{
    size_t tag_size = dollar_tag_size(source, at), body = at + tag_size;
    const char *close = memmem(source.data + body, source.size - body, source.data + at, tag_size);
    return close ? (size_t)(close - source.data) + tag_size : 0;
}

static size_t scan_number(slice source, size_t at)
{
    at = skip(source, at, is_digit);
    if (char_at(source, at) == '.' && !pair_at(source, at, ".."))
        at = skip(source, at + 1, is_digit);
    if (fold(char_at(source, at)) != 'e')
        return at;
    size_t exponent = at + 1 + is_one_of(char_at(source, at + 1), "+-");
    return is_digit(char_at(source, exponent)) ? skip(source, exponent, is_digit) : at;
}

/* An operator made of the standard's characters cannot end in a sign, so a<-1 is a < -1. */
static size_t scan_operator(slice source, size_t start)
{
    size_t end = start;
    bool standard = true;
    while (end - start < MAX_NAME_BYTES && is_operator(char_at(source, end)) &&
           !pair_at(source, end, "--") && !pair_at(source, end, "/*"))
        standard &= is_one_of(source.data[end++], "+-*/<>=");
    while (standard && end - start > 1 && is_one_of(source.data[end - 1], "+-"))
        end--;
    return end;
}

static extent enclosed(slice source, token_kind kind, size_t start, size_t end, const char *what)
{
    return (extent){kind, start, end ? end : source.size, end ? NULL : what};
}

static extent scan(slice source, size_t offset)
{
    size_t at = skip_blanks(source, offset);
    char c = char_at(source, at), next = char_at(source, at + 1);
    if (at >= source.size)
        return (extent){TOKEN_END, at, at, NULL};
    if (pair_at(source, at, "/*"))
        return enclosed(source, TOKEN_PUNCTUATION, at, 0, "/* comment");
    if (c == '\'' || (fold(c) == 'e' && next == '\'')) {
        bool escapes = c != '\'';
        size_t end = scan_quoted(source, at + escapes, escapes);
        return enclosed(source, TOKEN_STRING, at, end, "quoted string");
    }
    if (c == '"')
        return enclosed(source, TOKEN_QUOTED_NAME, at, scan_quoted(source, at, false),
                        "quoted identifier");
    if (starts_word(c))
        return (extent){TOKEN_WORD, at, skip(source, at, continues_word), NULL};
    if (is_digit(c) || (c == '.' && is_digit(next)))
        return (extent){TOKEN_NUMBER, at, scan_number(source, at), NULL};
    if (c == '$' && is_digit(next))
        return (extent){TOKEN_PARAMETER, at, skip(source, at + 1, is_digit), NULL};
    if (c == '$' && dollar_tag_size(source, at))
        return enclosed(source, TOKEN_STRING, at, scan_dollar_quoted(source, at),
                        "dollar-quoted string");
    if (is_operator(c))
        return (extent){TOKEN_OPERATOR, at, scan_operator(source, at), NULL};
    const bool is_pair = pair_at(source, at, "::") || pair_at(source, at, "..");
    return (extent){TOKEN_PUNCTUATION, at, at + 1 + is_pair, NULL};
}

static bool is_semicolon(slice source, extent found)
{
    return found.kind == TOKEN_PUNCTUATION && source.data[found.start] == ';';
}

static bool is_spelled(slice source, extent found, const char *spelling)
{
    return found.end - found.start == strlen(spelling) &&
           strncasecmp(source.data + found.start, spelling, strlen(spelling)) == 0;
}

/* The first token, or that after the writes of a SUPPOSE, which have semicolons of their own. */
static extent skip_supposed(slice text)
{
    static const char *const lead_in[] = {"explain", "(", "analyze", "analyse", ")"};
    extent found = scan(text, 0);
    for (size_t i = 0; i < COUNT_OF(lead_in); i++)
        if (is_spelled(text, found, lead_in[i]))
            found = scan(text, found.end);
    if (!is_spelled(text, found, "suppose"))
        return found;
    int depth = 0;
    do {
        found = scan(text, found.end);
        depth += is_spelled(text, found, "(") - is_spelled(text, found, ")");
    } while (depth > 0 && found.kind != TOKEN_END);
    return found;
}

size_t sql_statement_size(slice text)
{
    for (extent found = skip_supposed(text); found.kind != TOKEN_END; found = scan(text, found.end))
        if (is_semicolon(text, found))
            return found.end;
    return 0;
}

bool sql_is_blank(slice text)
{
    extent found = scan(text, 0);
    while (is_semicolon(text, found))
        found = scan(text, found.end);
    return found.kind == TOKEN_END;
}

/* Reads up to `most` digits, and returns how many there were. */
static int read_digits(const char **at, const char *end, uint32_t base, int most, uint32_t *number)
{
    int count = 0;
    for (*number = 0; count < most && *at < end; count++, ++*at) {
        char c = fold(**at);
        uint32_t digit = is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
        if (digit >= base)
            break;
        *number = *number * base + digit;
    }
    return count;
}

/* From the letter of \uXXXX or \UXXXXXXXX. */
static bool read_code_unit(const char **at, const char *end, uint32_t *unit)
{
    int digits = *(*at)++ == 'u' ? 4 : 8;
    return read_digits(at, end, 16, digits, unit) == digits;
}

static bool decode_unicode(const char **at, const char *end, char **out, error *err)
{
    uint32_t point, low;
    bool valid = read_code_unit(at, end, &point);
    if (valid && point >> 10 == 0xd800 >> 10 && end - *at > 2 && **at == '\\' &&
        fold((*at)[1]) == 'u') {
        ++*at;
        valid = read_code_unit(at, end, &low) && low >> 10 == 0xdc00 >> 10;
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    }
    if (!valid || point > 0x10ffff || !utf8proc_codepoint_valid((utf8proc_int32_t)point))
        return error_set(err, SQLSTATE_SYNTAX,
                         "invalid Unicode escape: write a character as \\uXXXX or \\UXXXXXXXX");
    *out += utf8proc_encode_char((utf8proc_int32_t)point, (utf8proc_uint8_t *)*out);
    return true;
}

/* From just after the backslash. */
static bool decode_escape(const char **at, const char *end, char **out, error *err)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    uint32_t byte;
    if (fold(**at) == 'u')
        return decode_unicode(at, end, out, err);
    if (!read_digits(at, end, 8, 3, &byte)) {
        char c = *(*at)++;
        if (c != 'x' || !read_digits(at, end, 16, 2, &byte))
            byte = (uint8_t)(is_one_of(c, letters) ? meanings[strchr(letters, c) - letters] : c);
    }
    *(*out)++ = (char)byte;
    return true;
}

static const char *decode_quoted(slice raw, arena *memory, error *err)
{
    if (raw.data[0] == '$') {
        size_t tag_size = dollar_tag_size(raw, 0);
        return arena_strndup(memory, raw.data + tag_size, raw.size - 2 * tag_size);
    }
    bool escapes = fold(raw.data[0]) == 'e';
    const char *end = raw.data + raw.size - 1;
    char *text = arena_zeroed(memory, raw.size), *out = text;
    for (const char *at = raw.data + 1 + escapes; at < end;) {
        char c = *at++;
        if (escapes && c == '\\') {
            if (!decode_escape(&at, end, &out, err))
                return NULL;
        } else if (c != *end) {
            *out++ = c;
        } else if (*at == c) {
            *out++ = *at++;
        } else {
            while (*at++ != c)
                continue;
        }
    }
    if (escapes && !slice_is_text((slice){text, (size_t)(out - text)})) {
        error_fill(err, SQLSTATE_BAD_ENCODING,
                   "the escapes in this string give a zero byte or invalid UTF-8");
        return NULL;
    }
    return text;
}

static bool check_name(slice name, arena *memory, error *err)
{
    if (name.size == 0)
        return error_set(err, SQLSTATE_SYNTAX, "a name in double quotes cannot be empty");
    if (name.size > MAX_NAME_BYTES)
        return error_set(err, SQLSTATE_NAME_TOO_LONG, "the name \"%s\" is longer than %d bytes",
                         slice_printable(name, MAX_NAME_BYTES, memory), MAX_NAME_BYTES);
    return true;
}

static bool decode(slice source, arena *memory, token *self, error *err)
{
    slice raw = {source.data + self->start, self->end - self->start};
    char following = char_at(source, self->end);
    switch (self->kind) {
    case TOKEN_STRING:
    case TOKEN_QUOTED_NAME:
        self->text = decode_quoted(raw, memory, err);
        return self->text &&
               (self->kind == TOKEN_STRING || check_name(slice_of(self->text), memory, err));
    case TOKEN_NUMBER:
    case TOKEN_PARAMETER:
        if (starts_word(following))
            return error_set(err, SQLSTATE_SYNTAX,
                             "trailing junk after the number %s: put a space after it, or quotes "
                             "around the whole value",
                             slice_printable(raw, 40, memory));
        self->text = arena_strndup(memory, raw.data, raw.size);
        return true;
    case TOKEN_WORD:
        if (raw.size == 1 && is_one_of(raw.data[0], "bBxX") && following == '\'')
            return error_set(err, SQLSTATE_UNSUPPORTED, "bit strings are not supported");
        if (raw.size == 1 && fold(raw.data[0]) == 'u' &&
            (pair_at(source, self->end, "&'") || pair_at(source, self->end, "&\"")))
            return error_set(err, SQLSTATE_UNSUPPORTED, "U& is not supported; write E'\\uXXXX'");
        if (!check_name(raw, memory, err))
            return false;
        break;
    default:
        break;
    }
    for (size_t i = 0; i < raw.size; i++)
        self->spelling[i] = fold(raw.data[i]);
    return true;
}

bool lexer_read(slice source, size_t offset, arena *memory, token *out, error *err)
{
    extent found = scan(source, offset);
    *out = (token){.kind = found.kind, .start = found.start, .end = found.end};
    if (found.unterminated)
        error_fill(err, SQLSTATE_SYNTAX, "unterminated %s", found.unterminated);
    else if (found.kind == TOKEN_END || decode(source, memory, out, err))
        return true;
    err->position = (int)found.start + 1;
    return false;
}

bool lexer_check_encoding(slice source, error *err)
{
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)source.data;
    for (size_t at = 0; at < source.size;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size =
            utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(source.size - at), &point);
        if (size <= 0 || point == 0) {
            error_fill(err, SQLSTATE_BAD_ENCODING,
                       "invalid byte sequence for encoding \"UTF8\": 0x%02x", bytes[at]);
            err->position = (int)at + 1;
            return false;
        }
        at += (size_t)size;
    }
    return true;
}
