/* Regular expressions, by PCRE2. A constant pattern is compiled to machine code, which is freed
 * with the expression's arena. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "sql/expr/function.h"
#include "sql/expr/regex_lead.h"
#include "sql/expr/utf8.h"

#define MAX_MATCH_STEPS 1000000
#define MAX_MATCH_HEAP_KIB 16384
#define GROUPS 32 /* that can be asked for, with the whole match */

/* As a variant. The last two come from flags. */
enum {
    NEGATED = 1,
    REPLACING = 2,
    COUNTING = 4,
    PICKING = 8,
    CASELESS = 16,
    GLOBAL = 32,
};

typedef struct {
    pcre2_code *code;
    int options;
    bool is_machine_code;
    regex_lead lead;
} constant_pattern;

/* What a kernel keeps for one batch. */
typedef struct {
    pcre2_match_data *groups;
    pcre2_match_context *limits;
    const pcre2_code *code;
    int options;
    uint32_t groups_set; /* by the last match */
    /* The last pattern that was not constant, which the next row often has too. */
    pcre2_code *compiled;
    slice compiled_from;
} matcher;

static uint32_t flags_position(const function *callee)
{
    return callee->variant & PICKING ? 4 : callee->variant & (REPLACING | COUNTING) ? 3 : 2;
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
static pcre2_code *compile(slice pattern, int options, error *err)
{
    int problem;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY |
                          PCRE2_NEVER_BACKSLASH_C | (options & CASELESS ? PCRE2_CASELESS : 0),
                      &problem, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[160];
        pcre2_get_error_message(problem, reason, sizeof reason);
        error_fill(err, SQLSTATE_BAD_REGEX, "invalid regular expression: %s", (char *)reason);
    }
    return code;
}

static void free_code(void *code)
{
    pcre2_code_free(code);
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
    slice text = string_slice(&pattern->as_string);
    constant_pattern made = {.code = compile(text, options, err), .options = options};
    if (!made.code)
        return false;
    arena_on_release(memory, free_code, made.code);
    made.is_machine_code = node->args[0]->kind != EXPR_CONSTANT &&
                           pcre2_jit_compile(made.code, PCRE2_JIT_COMPLETE) == 0;
    if (!(options & CASELESS))
        made.lead = regex_lead_of(text);
    node->prepared = arena_copy(memory, &made, sizeof made);
    return true;
}

/* Makes the row's pattern and flags the matcher's. */
static bool load_pattern(call *self, uint32_t row)
{
    if (self->node->prepared)
        return true;
    matcher *state = self->state;
    int options = self->variant;
    uint32_t flags_at = flags_position(self->node->function);
    if (has_arg(self, flags_at) && !read_flags(arg_text(self, flags_at, row), &options, self->err))
        return false;
    slice pattern = arg_text(self, 1, row);
    if (!(state->compiled && options == state->options &&
          slice_equal(pattern, state->compiled_from))) {
        pcre2_code_free(state->compiled);
        state->code = state->compiled = compile(pattern, options, self->err);
        state->compiled_from = pattern;
    }
    state->options = options;
    return state->code != NULL;
}

static bool search(call *self, slice text, size_t from, bool *found)
{
    matcher *state = self->state;
    const constant_pattern *known = self->node->prepared;
    *found = !known || regex_lead_skip(&known->lead, text, &from);
    if (!*found)
        return true;
    /* Text is valid UTF-8. Machine code has a small stack, so a deep match is tried again. */
    int result = PCRE2_ERROR_JIT_STACKLIMIT;
    if (known && known->is_machine_code)
        result = pcre2_jit_match(state->code, (PCRE2_SPTR)text.data, text.size, from, 0,
                                 state->groups, state->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(state->code, (PCRE2_SPTR)text.data, text.size, from,
                             PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, state->groups, state->limits);
    state->groups_set = result > 0 ? (uint32_t)result : GROUPS;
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
    if (number >= self->groups_set)
        return (slice){0};
    const size_t *bounds = pcre2_get_ovector_pointer(self->groups) + 2 * number;
    if (bounds[0] == PCRE2_UNSET)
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
    if (!found)
        return put_null(self, row);
    const matcher *state = self->state;
    slice part = group(state, text, state->groups_set > 1 || count_groups(state) > 0);
    return part.data ? put_slice(self, row, part) : put_null(self, row);
}

/* Where to look for the match after the last one. It may be past the end. */
static size_t after_match(const matcher *self, slice text)
{
    const size_t *bounds = pcre2_get_ovector_pointer(self->groups);
    return bounds[1] > bounds[0] ? bounds[1] : utf8_next(text, bounds[1]);
}

/* Leaves *number alone if the argument is left out. */
static bool read_number(call *self, uint32_t index, uint32_t row, const char *name, int64_t least,
                        int64_t *number)
{
    if (has_arg(self, index))
        *number = arg_int(self, index, row);
    return *number >= least ||
           error_set(self->err, SQLSTATE_BAD_PARAMETER, "invalid value for parameter \"%s\": %d",
                     name, (int)*number);
}

/* Counts the matches from the character that the third argument gives, up to `most`. */
static bool count_matches(call *self, uint32_t row, int64_t most, int64_t *count)
{
    int64_t start = 1;
    if (!read_number(self, 2, row, "start", 1, &start) || !load_pattern(self, row))
        return false;
    slice text = arg_text(self, 0, row);
    bool found = start == 1 || (size_t)start - 1 <= utf8_length(text);
    *count = 0;
    for (size_t from = utf8_offset(text, start - 1); found && from <= text.size;) {
        if (!search(self, text, from, &found))
            return false;
        if (!found || ++*count == most)
            break;
        from = after_match(self->state, text);
    }
    return true;
}

static bool count_row(call *self, uint32_t row)
{
    return count_matches(self, row, INT64_MAX, &self->out.ints[row]);
}

static bool pick_row(call *self, uint32_t row)
{
    int64_t wanted = 1, number = 0, count;
    if (!read_number(self, 3, row, "n", 1, &wanted) ||
        !read_number(self, 5, row, "subexpr", 0, &number))
        return false;
    if (number >= GROUPS && number <= (load_pattern(self, row) ? count_groups(self->state) : 0))
        return error_set(self->err, SQLSTATE_LIMIT, "subexpr is over the limit of %d", GROUPS - 1);
    if (!count_matches(self, row, wanted, &count))
        return false;
    if (count < wanted)
        return put_null(self, row);
    slice part = group(self->state, arg_text(self, 0, row), (uint32_t)number);
    /* As in PostgreSQL, the first group of a pattern that has none is the whole match. */
    if (!part.data && number == 1 && count_groups(self->state) == 0)
        part = group(self->state, arg_text(self, 0, row), 0);
    return part.data ? put_slice(self, row, part) : put_null(self, row);
}

static void append_part(buffer *out, slice text, size_t start, size_t end)
{
    array_append(out, TEXT, &(value){.as_string = string_borrow(text.data + start, end - start)});
}

/* An empty match does not split at either end, or straight after another match. */
static bool split_row(call *self, uint32_t row)
{
    if (!load_pattern(self, row))
        return false;
    const matcher *state = self->state;
    slice text = arg_text(self, 0, row);
    buffer *out = call_scratch(self);
    size_t start = 0;
    for (size_t from = 0; from < text.size && out->size <= MAX_STRING_BYTES;) {
        bool found;
        if (!search(self, text, from, &found))
            return false;
        const size_t *bounds = pcre2_get_ovector_pointer(state->groups);
        if (!found || bounds[0] == text.size)
            break;
        if (bounds[1] > start) {
            append_part(out, text, start, bounds[0]);
            start = bounds[1];
        }
        from = after_match(state, text);
    }
    append_part(out, text, start, text.size);
    return put_scratch(self, row);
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
        from = after_match(state, text);
    }
    buffer_append(out, text.data + copied, text.size - copied);
    return put_scratch(self, row);
}

static void run_matcher(call *self)
{
    const constant_pattern *known = self->node->prepared;
    matcher state = {.groups = pcre2_match_data_create(GROUPS, NULL),
                     .limits = pcre2_match_context_create(NULL),
                     .code = known ? known->code : NULL,
                     .options = known ? known->options : 0};
    ASSERT(state.groups && state.limits);
    pcre2_set_match_limit(state.limits, MAX_MATCH_STEPS);
    pcre2_set_heap_limit(state.limits, MAX_MATCH_HEAP_KIB);
    self->state = &state;
    each_row(self, self->out.type == BOOL          ? test_row
                   : type_is_array(self->out.type) ? split_row
                   : self->variant & COUNTING      ? count_row
                   : self->variant & PICKING       ? pick_row
                   : self->variant & REPLACING     ? replace_row
                                                   : extract_row);
    self->state = NULL;
    pcre2_code_free(state.compiled);
    pcre2_match_context_free(state.limits);
    pcre2_match_data_free(state.groups);
}

/* Rewrites the pattern of SIMILAR TO as a regular expression. */
ROW_KERNEL(similar_to_escape)
{
    slice pattern = arg_text(self, 0, row);
    slice escape = has_arg(self, 1) ? arg_text(self, 1, row) : slice_of("\\");
    if (utf8_length(escape) > 1)
        return error_set(self->err, SQLSTATE_BAD_ESCAPE,
                         "invalid escape string: it must be empty or one character");
    buffer *out = call_scratch(self);
    buffer_append_string(out, "^(?:");
    bool escaping = false;
    int brackets = 0;
    for (size_t at = 0; at < pattern.size; at = utf8_next(pattern, at)) {
        slice character = {pattern.data + at, utf8_next(pattern, at) - at};
        char c = character.data[0];
        bool is_plain = escaping || c == '\\' || (!brackets && strchr(".^$", c));
        escaping = !escaping && slice_equal(character, escape);
        if (escaping)
            continue;
        if (!is_plain && !brackets && strchr("%_(", c)) {
            buffer_append_string(out, c == '%' ? ".*" : c == '_' ? "." : "(?:");
            continue;
        }
        brackets += is_plain ? 0
                             : (c == '[' && (!brackets || at + 1 == pattern.size ||
                                             pattern.data[at + 1] == ':')) -
                                   (c == ']' && brackets);
        buffer_append_string(out, is_plain ? "\\" : "");
        buffer_append(out, character.data, character.size);
    }
    buffer_append_string(out, ")$");
    return put_scratch(self, row);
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
    {"regexp_count", INT4, {TEXT, TEXT, INT4, TEXT}, REGEX, .variant = COUNTING, .optional = 2},
    {"regexp_substr",
     TEXT,
     {TEXT, TEXT, INT4, INT4, TEXT, INT4},
     REGEX,
     .variant = PICKING,
     .optional = 4},
    {"regexp_split_to_array", TYPE_TEXT_ARRAY, {TEXT, TEXT, TEXT}, REGEX, .optional = 1},
    {"similar_to_escape", TEXT, {TEXT, TEXT}, .run = similar_to_escape, .optional = 1},
    {0},
};
