#include "base/json.h"
#include "base/scan.h"
#include "topics/input/names.h"
#include "topics/input/values.h"

typedef struct {
    reader *from;
    bool in_array; /* between the brackets of an array of events */
    bool window_starts_in_array;
    bool is_lines; /* the first event took one line */
    bool has_events;
    value *row; /* a value for each field */
    bool *given;
    buffer text;
} json_state;

/* A header may have names in brackets. */
bool json_is_likely(slice start)
{
    scanner in = scan_start(start);
    if (!scan_take(&in, '['))
        return scan_take(&in, '{');
    const slice word = scan_while(&in, is_letter);
    return word.size == 0 || scan_done(&in) || slice_is(word, "true") || slice_is(word, "false") ||
           slice_is(word, "null");
}

static void *start(reader *from, const void *origin)
{
    json_state *self = NEW(json_state);
    self->from = from;
    if (origin) {
        const json_state *first = origin;
        self->in_array = first->window_starts_in_array;
        self->is_lines = first->is_lines;
        self->has_events = first->has_events;
    }
    self->row = memory_zeroed((from->options->fields->count + 1) * sizeof *self->row);
    self->given = memory_zeroed(from->options->fields->count + 1);
    return self;
}

static void finish(void *state)
{
    json_state *self = state;
    free(self->row);
    free(self->given);
    buffer_free(&self->text);
    free(self);
}

/* To its closing quote, or to the line end that shows it to have none. */
static const char *skip_string(const char *at, const char *end)
{
    while (++at < end && *at != '"' && *at != '\n')
        at += *at == '\\' && at + 1 < end && at[1] != '\n';
    return at;
}

/* Where the event that starts there ends, or NULL if that has not come. A damaged event ends where
 * the next one seems to start, so that it does not take the rest of the file with it. */
static const char *find_event_end(const json_state *self, const char *at, const char *end)
{
    bool bracketed = *at == '{' || *at == '[', may_nest = false;
    int64_t depth = 0;
    for (const char *first = at; at < end; at++) {
        if (*at == '"' && (at = skip_string(at, end)) == end)
            break;
        char c = *at;
        if (!bracketed) {
            if (c == '\n' || (self->in_array && at > first && (c == ',' || c == ']')))
                return at;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if ((c == '}' || c == ']') && --depth == 0) {
            return at + 1;
        } else if (c == '\n' && at[1] == *first &&
                   (!may_nest || (self->is_lines && !self->in_array))) {
            return at;
        }
        may_nest = is_space(c) ? may_nest : c == ':' || c == ',' || c == '[';
    }
    return NULL;
}

static bool is_between_events(char c)
{
    return is_space(c) || c == ',' || c == '\x1e';
}

/* Passes over what lies between events. Returns whether one starts there. */
static bool seek_event(json_state *self, scanner *in)
{
    for (;;) {
        scan_while(in, is_between_events);
        if (self->in_array && scan_take(in, ']')) {
            self->in_array = false;
            continue;
        }
        scanner inside = *in;
        if (self->in_array || !scan_take(&inside, '['))
            return !scan_done(in);
        scan_while(&inside, is_space);
        if (scan_done(&inside) && !source_ended(self->from->source) &&
            !reader_gives_up(self->from, (size_t)(in->end - in->at)))
            return false;
        if (!scan_done(&inside) && !strchr("{[]", *inside.at))
            return true; /* an array of values is itself an event */
        self->in_array = true;
        *in = inside;
    }
}

static bool convert(json_state *self, const json_node *node, uint32_t at, value *out, error *err)
{
    const field *target = &self->from->options->fields->fields[at];
    slice text = node->text;
    *out = VALUE_NULL;
    if (node->kind == JSON_NULL)
        return true;
    if (target->type.id == TYPE_JSONB || node->kind == JSON_ARRAY || node->kind == JSON_OBJECT) {
        self->text.size = 0;
        if (!json_format(node, &self->text, err))
            return error_context(err, "column \"%s\"", target->name);
        text = (slice){arena_copy(self->from->memory, self->text.data, self->text.size),
                       self->text.size};
    }
    if (target->type.id != TYPE_JSONB)
        return (node->kind == JSON_NUMBER ? values_parse_plain_number
                                          : values_parse)(self->from, at, text, out, err) ||
               error_context(err, "column \"%s\"", target->name);
    *out = (value){.as_string = string_borrow(text.data, text.size)};
    return true;
}

/* A key that has a column's very name wins over one that is only like it. */
static int find_target(json_state *self, const json_node *event, slice key, uint32_t position)
{
    const schema *fields = self->from->options->fields;
    if (position < fields->count && slice_is(key, fields->fields[position].name))
        return (int)position;
    int target = reader_find_target(self->from, key);
    if (target < 0 || slice_is(key, fields->fields[target].name))
        return target;
    return json_member(event, slice_of(fields->fields[target].name)) ? TARGET_NONE : target;
}

static bool read_members(json_state *self, const json_node *event, uint8_t *row_sign, error *err)
{
    reader *from = self->from;
    const schema *fields = from->options->fields;
    if (event->kind != JSON_OBJECT &&
        (event->kind != JSON_ARRAY || !schema_takes_row_of(fields, event->count)))
        return error_set(err, SQLSTATE_DATA, "an event must be an object, or an array of %u values",
                         schema_own_count(fields));

    const json_node *extra = NULL;
    uint32_t position = 0, matches = 0;
    for (const json_node *node = event->first; node; node = node->next, position++) {
        int target = event->kind == JSON_ARRAY ? (int)position
                                               : find_target(self, event, node->key, position);
        if (target == TARGET_NONE && !extra)
            extra = node;
        if (target == TARGET_OP && node->kind != JSON_NULL &&
            !reader_parse_op(node->kind == JSON_STRING ? node->text : slice_of("?"), row_sign, err))
            return error_context(err, "column \"_op\"");
        if (target < 0)
            continue;
        /* A survey wants to see every value. */
        if (!convert(self, node, (uint32_t)target, &self->row[target], err) && !from->survey)
            return false;
        self->given[target] = true;
        matches++;
    }
    if (extra && matches == 0)
        return error_quoting(err, SQLSTATE_NO_COLUMN, "no key names a column; the first is ",
                             extra->key, "");
    if (extra && !(from->noticed >> NOTICE_EXTRA & 1))
        reader_notice(from, NOTICE_EXTRA, "ignoring keys that the topic lacks, such as \"%s\"",
                      slice_printable(extra->key, MAX_NAME_BYTES, from->memory));
    return true;
}

/* Adds the event to the part's rows, or returns why not. */
static const char *add_event(json_state *self, slice text, const value *defaults, uint32_t capacity)
{
    reader *from = self->from;
    batch *rows = from->part.rows;
    if (text.size > from->options->max_event_bytes)
        return reader_too_large(from);
    memset(self->given, 0, rows->schema->count);
    uint8_t row_sign = SIGN_INSERT;
    error err;
    const json_node *event = json_parse(text, from->memory, &err);
    if (!event || !read_members(self, event, &row_sign, &err))
        return arena_strdup(from->memory, err.message);
    if (from->survey)
        return NULL;

    if (row_sign != SIGN_INSERT && !rows->signs)
        rows->signs = arena_zeroed(from->memory, capacity);
    if (rows->signs)
        rows->signs[rows->rows] = row_sign;
    for (uint32_t i = 0; i < rows->schema->count; i++)
        column_set(&rows->columns[i], rows->rows, self->given[i] ? &self->row[i] : &defaults[i],
                   capacity, from->memory);
    const char *cause = reader_check_nulls(from, rows, rows->rows);
    for (uint32_t i = 0; cause && i < rows->schema->count; i++)
        if (rows->columns[i].nulls)
            bitmap_clear(rows->columns[i].nulls, rows->rows);
    rows->rows += !cause;
    return cause;
}

/* What is no event is passed over, for the load to reject. */
static bool profile_event(reader *from, slice text, error *err)
{
    const json_node *event =
        text.size <= from->options->max_event_bytes ? json_parse(text, from->memory, err) : NULL;
    if (!event || (event->kind != JSON_OBJECT && event->kind != JSON_ARRAY))
        return true;
    profile_next_row(from->profile);
    uint32_t position = 0;
    for (const json_node *node = event->first; node; node = node->next, position++) {
        const slice name =
            event->kind == JSON_OBJECT ? node->key : name_of_position(position, from->memory);
        const int key = profile_key(from->profile, name, err);
        if (key < 0)
            return false;
        profile_see_json(from->profile, key, node);
    }
    return true;
}

static const value *make_defaults(reader *from)
{
    const schema *fields = from->options->fields;
    value *defaults = ARENA_ARRAY(from->memory, value, fields->count);
    for (uint32_t i = 0; i < fields->count; i++)
        defaults[i] = field_default(&fields->fields[i], from->part.now_us, from->memory);
    return defaults;
}

static bool read_events(void *state, error *err)
{
    json_state *self = state;
    reader *from = self->from;
    slice window = source_window(from->source);
    bool ended = source_ended(from->source);
    if (window.size == 0)
        return !ended || !self->in_array ||
               error_set(err, SQLSTATE_DATA,
                         "the array has no closing bracket, so the input may be cut short");

    uint32_t capacity = (uint32_t)MIN(BATCH_ROWS, window.size);
    from->part.rows = batch_new(from->options->fields, capacity, from->memory);
    from->part.rows->rows = 0;
    const value *defaults = make_defaults(from);
    self->window_starts_in_array = self->in_array;
    scanner in = {window.data, window.data + window.size};
    for (uint32_t index = 0; index < capacity && seek_event(self, &in); index++) {
        const char *end = find_event_end(self, in.at, in.end);
        if (!end && !ended)
            break;
        slice text = {in.at, (size_t)((end ? end : in.end) - in.at)};
        if (!self->has_events)
            self->is_lines = !memchr(text.data, '\n', text.size);
        self->has_events = true;
        if (from->profile && !profile_event(from, text, err))
            return false;
        const char *cause = from->profile ? NULL : add_event(self, text, defaults, capacity);
        if (cause)
            reader_reject(from, index, slice_trim(text), cause);
        in.at += text.size;
    }
    source_consume(from->source, (size_t)(in.at - window.data));
    if (in.at > window.data || !reader_gives_up(from, window.size))
        return true;
    /* Only among lines is it known where the next event starts. */
    if (self->in_array || (self->has_events && !self->is_lines))
        return error_set(err, SQLSTATE_LIMIT, "line %llu: %s",
                         (unsigned long long)source_line_at(from->source, 0),
                         reader_too_large(from));
    reader_reject_line(from, reader_too_large(from));
    return true;
}

const format_reader json_reader = {start, read_events, finish};
