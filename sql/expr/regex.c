/* Regular expressions, by PCRE2. A constant pattern is compiled into the expression's arena, which
 * rules out the JIT: its code could not be freed with the plan. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "sql/expr/function.h"
#include "sql/expr/utf8.h"

#define MAX_MATCH_STEPS 1000000
#define MAX_MATCH_HEAP_KIB 16384
#define GROUPS 10 /* the whole match, and \1 to \9 */

/* As a variant. The last two come from flags. */
enum { NEGATED = 1, REPLACING = 2, CASELESS = 4, GLOBAL = 8 };

/* What a kernel keeps for one batch. */
typedef struct {
    pcre2_match_data *groups;
    pcre2_match_context *limits;
    const pcre2_code *code;
    int options;
    /* The last pattern that was not constant, which the next row often has too. */
    pcre2_code *compiled;
    slice compiled_from;
} matcher;

static uint32_t flags_position(const function *callee)
{
    return callee->variant & REPLACING ? 3 : 2;
}

static bool read_flags(slice flags, int *options, error *err)
{
    for (size_t at = 0; at < flags.size; at++) {
        if (flags.data[at] == 'i')
            *options |= CASELESS;
        else if (flags.data[at] == 'c')
            *options &= ~CASELESS;
        else if (flags.data[at] == 'g' && *options & REPLACING)
            *options |= GLOBAL;
        else
            return error_set(err, SQLSTATE_BAD_PARAMETER,
                             "invalid regular expression option: \"%.*s\"; use i, c or, in "
                             "regexp_replace, g",
                             (int)(utf8_next(flags, at) - at), flags.data + at);
    }
    return true;
}

/* As in PostgreSQL, a new line is an ordinary character. */
static pcre2_code *compile(slice pattern, int options, pcre2_compile_context *context, error *err)
{
    int problem;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY |
                          PCRE2_NEVER_BACKSLASH_C | (options & CASELESS ? PCRE2_CASELESS : 0),
                      &problem, &offset, context);
    if (!code) {
        PCRE2_UCHAR reason[160];
        pcre2_get_error_message(problem, reason, sizeof reason);
        error_fill(err, SQLSTATE_BAD_REGEX, "invalid regular expression: %s", (char *)reason);
    }
    return code;
}

static void *take_from_arena(size_t bytes, void *memory)
{
    return arena_alloc(memory, bytes);
}

static void leave_in_arena(void *block, void *memory)
{
    (void)block, (void)memory;
}

static bool prepare_pattern(expr *node, arena *memory, error *err)
{
    int options = node->function->variant;
    uint32_t flags_at = flags_position(node->function);
    const value *pattern = constant_argument(node, 1);
    const value *flags = flags_at < node->arg_count ? constant_argument(node, flags_at) : NULL;
    if (!pattern || (flags_at < node->arg_count && !flags))
        return true;
    if (flags && !read_flags(string_slice(&flags->as_string), &options, err))
        return false;
    pcre2_general_context *heap =
        pcre2_general_context_create(take_from_arena, leave_in_arena, memory);
    node->prepared = compile(string_slice(&pattern->as_string), options,
                             pcre2_compile_context_create(heap), err);
    return node->prepared != NULL;
}

/* Makes the row's pattern and flags the matcher's. */
static bool load_pattern(call *self, uint32_t row)
{
    matcher *state = self->state;
    int options = self->variant;
    uint32_t flags_at = flags_position(self->node->function);
    if (has_arg(self, flags_at) && !read_flags(arg_text(self, flags_at, row), &options, self->err))
        return false;
    slice pattern = arg_text(self, 1, row);
    if (!self->node->prepared && !(state->compiled && options == state->options &&
                                   slice_equal(pattern, state->compiled_from))) {
        pcre2_code_free(state->compiled);
        state->code = state->compiled = compile(pattern, options, NULL, self->err);
        state->compiled_from = pattern;
    }
    state->options = options;
    return state->code != NULL;
}

static bool search(call *self, slice text, size_t from, bool *found)
{
    const matcher *state = self->state;
    /* The first search has checked the encoding of all the text. */
    int result = pcre2_match(state->code, (PCRE2_SPTR)text.data, text.size, from,
                             from > 0 ? PCRE2_NO_UTF_CHECK : 0, state->groups, state->limits);
    *found = result >= 0;
    if (*found || result == PCRE2_ERROR_NOMATCH)
        return true;
    PCRE2_UCHAR reason[160];
    pcre2_get_error_message(result, reason, sizeof reason);
    return error_set(self->err, SQLSTATE_LIMIT,
                     "regular expression failed: %s; a match may take %d steps and %d MiB, so "
                     "avoid nested repetition",
                     (char *)reason, MAX_MATCH_STEPS, MAX_MATCH_HEAP_KIB >> 10);
}

static uint32_t count_groups(const matcher *self)
{
    uint32_t count = 0;
    pcre2_pattern_info(self->code, PCRE2_INFO_CAPTURECOUNT, &count);
    return count;
}

/* Of the last match. `data` is NULL if the group took no part. */
static slice group(const matcher *self, slice text, uint32_t number)
{
    const size_t *bounds = pcre2_get_ovector_pointer(self->groups) + 2 * number;
    if (number > count_groups(self) || bounds[0] == PCRE2_UNSET)
        return (slice){0};
    return (slice){text.data + bounds[0], bounds[1] - bounds[0]};
}

static bool test_row(call *self, uint32_t row)
{
    bool found;
    return load_pattern(self, row) && search(self, arg_text(self, 0, row), 0, &found) &&
           put_bool(self, row, found != (self->variant & NEGATED));
}

static bool extract_row(call *self, uint32_t row)
{
    bool found;
    slice text = arg_text(self, 0, row);
    if (!load_pattern(self, row) || !search(self, text, 0, &found))
        return false;
    slice part = found ? group(self->state, text, MIN(count_groups(self->state), 1)) : (slice){0};
    return part.data ? put_slice(self, row, part) : put_null(self, row);
}

/* \1 to \9 stand for groups, \& for the match, and two backslashes for one. */
static void expand(const matcher *self, slice text, slice replacement, buffer *out)
{
    for (size_t at = 0; at < replacement.size && out->size <= MAX_STRING_BYTES; at++) {
        bool escapes = replacement.data[at] == '\\' && at + 1 < replacement.size;
        char next = escapes ? replacement.data[at + 1] : '\0';
        if (next == '&' || (next >= '1' && next <= '9')) {
            slice part = group(self, text, next == '&' ? 0 : next - '0');
            if (part.data)
                buffer_append(out, part.data, part.size);
            at++;
        } else {
            buffer_append_char(out, replacement.data[at]);
            at += next == '\\';
        }
    }
}

static bool replace_row(call *self, uint32_t row)
{
    if (!load_pattern(self, row))
        return false;
    const matcher *state = self->state;
    slice text = arg_text(self, 0, row);
    buffer *out = call_scratch(self);
    size_t copied = 0;
    for (size_t from = 0; from <= text.size && out->size <= MAX_STRING_BYTES;) {
        bool found;
        if (!search(self, text, from, &found))
            return false;
        if (!found)
            break;
        const size_t *bounds = pcre2_get_ovector_pointer(state->groups);
        buffer_append(out, text.data + copied, bounds[0] - copied);
        expand(state, text, arg_text(self, 2, row), out);
        copied = bounds[1];
        if (!(state->options & GLOBAL))
            break;
        from = bounds[1] > bounds[0] ? copied : utf8_next(text, copied);
    }
    buffer_append(out, text.data + copied, text.size - copied);
    return put_scratch(self, row);
}

static void run_matcher(call *self)
{
    matcher state = {.groups = pcre2_match_data_create(GROUPS, NULL),
                     .limits = pcre2_match_context_create(NULL),
                     .code = self->node->prepared};
    ASSERT(state.groups && state.limits);
    pcre2_set_match_limit(state.limits, MAX_MATCH_STEPS);
    pcre2_set_heap_limit(state.limits, MAX_MATCH_HEAP_KIB);
    self->state = &state;
    each_row(self, self->out.type == BOOL      ? test_row
                   : self->variant & REPLACING ? replace_row
                                               : extract_row);
    self->state = NULL;
    pcre2_code_free(state.compiled);
    pcre2_match_context_free(state.limits);
    pcre2_match_data_free(state.groups);
}

#define REGEX .run = run_matcher, .prepare = prepare_pattern

const function regex_functions[] = {
    {"~", BOOL, {TEXT, TEXT}, REGEX},
    {"!~", BOOL, {TEXT, TEXT}, REGEX, .variant = NEGATED},
    {"~*", BOOL, {TEXT, TEXT}, REGEX, .variant = CASELESS},
    {"!~*", BOOL, {TEXT, TEXT}, REGEX, .variant = CASELESS | NEGATED},
    {"regexp_like", BOOL, {TEXT, TEXT, TEXT}, REGEX, .optional = 1},
    {"regexp_replace", TEXT, {TEXT, TEXT, TEXT, TEXT}, REGEX, .variant = REPLACING, .optional = 1},
    {"substring", TEXT, {TEXT, TEXT}, REGEX},
    {0},
};
