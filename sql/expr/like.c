/* LIKE and ILIKE. */
#include "sql/expr/byte_search.h"
#include "sql/expr/function.h"
#include "sql/expr/utf8.h"

enum { NEGATED = 1, CASELESS = 2 };

/* On a mismatch only the last % takes one more character, so the time is at most the product of
 * the two lengths. */
static bool match(slice text, slice pattern, bool *matched, error *err)
{
    size_t at = 0, step = 0, retry_at = 0, retry_step = 0;
    while (at < text.size) {
        char wanted = step < pattern.size ? pattern.data[step] : '\0';
        size_t escaped = wanted == '\\';
        if (escaped && step + 1 == pattern.size)
            return error_set(err, SQLSTATE_BAD_ESCAPE,
                             "LIKE pattern must not end with escape character");
        if (wanted == '%') {
            retry_step = ++step;
            retry_at = at;
            if (step == pattern.size)
                at = text.size;
        } else if (wanted == '_') {
            step++;
            at = utf8_next(text, at);
        } else if (step < pattern.size && pattern.data[step + escaped] == text.data[at]) {
            step += 1 + escaped;
            at++;
        } else if (retry_step > 0) {
            step = retry_step;
            at = retry_at = utf8_next(text, retry_at);
        } else {
            break;
        }
    }
    while (step < pattern.size && pattern.data[step] == '%')
        step++;
    *matched = at == text.size && step == pattern.size;
    return true;
}

/* A constant pattern of the form %word% is a plain search. */
static bool prepare_search(expr *node, arena *memory, error *err)
{
    (void)err;
    const value *constant = constant_argument(node, 1);
    slice pattern = constant ? string_slice(&constant->as_string) : slice_of("");
    if (pattern.size < 3 || pattern.data[0] != '%' || pattern.data[pattern.size - 1] != '%')
        return true;
    char *word = arena_strndup(memory, pattern.data + 1, pattern.size - 2);
    if (!strpbrk(word, "%_\\"))
        node->prepared = word;
    return true;
}

ROW_KERNEL(like)
{
    slice text = arg_text(self, 0, row), pattern = arg_text(self, 1, row);
    if (self->variant & CASELESS) {
        buffer *both = call_scratch(self);
        utf8_append_cased(text, false, both);
        size_t split = both->size;
        utf8_append_cased(pattern, false, both);
        text = (slice){both->data, split};
        pattern = (slice){both->data + split, both->size - split};
    }
    bool matched;
    if (self->node->prepared)
        matched = bytes_find(text, (slice){self->node->prepared, pattern.size - 2}) != NULL;
    else if (!match(text, pattern, &matched, self->err))
        return false;
    return put_bool(self, row, matched != (self->variant & NEGATED));
}

/* Rewrites a pattern so that its escape character is the backslash. */
ROW_KERNEL(like_escape)
{
    slice pattern = arg_text(self, 0, row), escape = arg_text(self, 1, row);
    if (utf8_length(escape) > 1)
        return error_set(self->err, SQLSTATE_BAD_ESCAPE,
                         "invalid escape string: it must be empty or one character");
    buffer *out = call_scratch(self);
    bool escaping = false;
    for (size_t at = 0; at < pattern.size; at = utf8_next(pattern, at)) {
        slice character = {pattern.data + at, utf8_next(pattern, at) - at};
        bool is_escape = !escaping && slice_equal(character, escape);
        if (is_escape || (!escaping && character.data[0] == '\\'))
            buffer_append_char(out, '\\');
        if (!is_escape)
            buffer_append(out, character.data, character.size);
        escaping = is_escape;
    }
    return put_scratch(self, row);
}

const function like_functions[] = {
    {"~~", BOOL, {TEXT, TEXT}, .run = like, .prepare = prepare_search},
    {"!~~", BOOL, {TEXT, TEXT}, .run = like, .variant = NEGATED, .prepare = prepare_search},
    {"~~*", BOOL, {TEXT, TEXT}, .run = like, .variant = CASELESS},
    {"!~~*", BOOL, {TEXT, TEXT}, .run = like, .variant = CASELESS | NEGATED},
    {"like_escape", TEXT, {TEXT, TEXT}, .run = like_escape},
    {0},
};
