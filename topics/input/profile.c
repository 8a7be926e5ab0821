#include "topics/input/profile.h"

#include "base/scan.h"
#include "topics/input/fitting.h"
#include "topics/input/names.h"

/* A column with more values that are only text is plainly text, and needs no closer look. */
#define MAX_STRAYS 100

/* The first of these that holds all of a column's values is its type. */
static const type_id preferred_types[] = {
    TYPE_BOOLEAN,   TYPE_BIGINT,      TYPE_NUMERIC, TYPE_DOUBLE,   TYPE_DATE,
    TYPE_TIMESTAMP, TYPE_TIMESTAMPTZ, TYPE_TIME,    TYPE_INTERVAL, TYPE_UUID,
    TYPE_BYTEA,     TYPE_TEXT,        TYPE_JSONB};

/* Keys that have one plain name are a family. They share a column, unless two come together. */
typedef struct {
    slice written;
    column_name plain;
    fitting fits;
    bool is_used, has_values;
    slice example; /* a value that has two readings */
    /* Cells that can only be text, the first of them, and those that can be more. */
    uint64_t strays, typed_cells;
    slice first_stray;
    int head; /* the first of its family */
    /* Of a head. */
    bool is_split;
    uint64_t last_turn;
    int last_key;
} key_profile;

struct profile {
    const input_options *options;
    VECTOR(key_profile) keys;
    size_t expected_key;
    uint64_t rows, turn; /* a turn is a row or a header */
    arena *memory, *scratch;
};

profile *profile_new(const input_options *options)
{
    profile *self = NEW(profile);
    *self = (profile){.options = options, .memory = arena_new(), .scratch = arena_new()};
    return self;
}

void profile_destroy(profile **self)
{
    if (!*self)
        return;
    VECTOR_FREE((*self)->keys);
    arena_destroy(&(*self)->memory);
    arena_destroy(&(*self)->scratch);
    free(*self);
    *self = NULL;
}

uint64_t profile_rows(const profile *self)
{
    return self->rows;
}

void profile_next_header(profile *self)
{
    self->turn++;
    arena_reset(self->scratch);
}

void profile_next_row(profile *self)
{
    self->rows++;
    profile_next_header(self);
}

static slice keep(profile *self, slice text)
{
    return (slice){arena_strndup(self->memory, text.data, text.size), text.size};
}

static int add_key(profile *self, slice name, error *err)
{
    if (self->keys.count == MAX_COLUMNS) {
        error_fill(err, SQLSTATE_LIMIT,
                   "it has more than %d columns, which is the most for a stream", MAX_COLUMNS);
        return -1;
    }
    key_profile key = {.written = keep(self, name), .plain = name_plain(name), .fits = FITTING_ALL};
    while ((size_t)key.head < self->keys.count &&
           strcmp(self->keys.items[key.head].plain.text, key.plain.text) != 0)
        key.head++;
    key.is_split = !*key.plain.text;
    VECTOR_PUSH(self->keys, key);
    return (int)self->keys.count - 1;
}

/* Events mostly list their keys in one order, so the search starts after the last one found. */
static int find_key(const profile *self, slice name)
{
    for (size_t tried = 0; tried < self->keys.count; tried++) {
        const size_t at = (self->expected_key + tried) % self->keys.count;
        if (slice_equal(self->keys.items[at].written, name))
            return (int)at;
    }
    return -1;
}

int profile_key(profile *self, slice name, error *err)
{
    int key = find_key(self, name);
    if (key < 0 && (key = add_key(self, name, err)) < 0)
        return -1;
    self->expected_key = (size_t)key + 1;
    key_profile *head = &self->keys.items[self->keys.items[key].head];
    head->is_split |= head->last_turn == self->turn && head->last_key != key;
    head->last_turn = self->turn;
    head->last_key = key;
    return key;
}

static void see(profile *self, int key, fitting fits, slice text)
{
    key_profile *seen = &self->keys.items[key];
    if (fits.marks & (FITTING_DIFFERS | FITTING_NEEDS_ORDER) && !seen->example.data)
        seen->example = keep(self, text);
    fitting_narrow(&seen->fits, fits);
    seen->is_used = seen->has_values = true;
}

void profile_see_null(profile *self, int key)
{
    self->keys.items[key].is_used = true;
}

void profile_see_cell(profile *self, int key, slice text)
{
    key_profile *seen = &self->keys.items[key];
    if (seen->strays > MAX_STRAYS || slice_trim(text).size == 0)
        return;
    const fitting fits = fitting_of_cell(text, self->options, self->scratch);
    if ((fits.types[0] | fits.types[1]) != TYPE_BIT(TYPE_TEXT))
        seen->typed_cells++;
    else if (seen->strays++ == 0)
        seen->first_stray = keep(self, text);
    see(self, key, fits, text);
}

void profile_see_json(profile *self, int key, const json_node *node)
{
    if (node->kind == JSON_NULL)
        profile_see_null(self, key);
    else
        see(self, key, fitting_of_json(node, self->options, self->scratch), node->text);
}

void profile_see_msgpack(profile *self, int key, const msgpack_object *object)
{
    if (object->type == MSGPACK_OBJECT_NIL)
        profile_see_null(self, key);
    else
        see(self, key, fitting_of_msgpack(object, self->scratch), slice_of(""));
}

static type_id best_type(const key_profile *key, int reading)
{
    const int words = key->fits.marks & (FITTING_SAYS_YES | FITTING_SAYS_NO);
    uint32_t types = key->has_values ? key->fits.types[reading] : 0;
    if (words == FITTING_SAYS_YES || words == FITTING_SAYS_NO) /* F alone may be for female */
        types &= ~TYPE_BIT(TYPE_BOOLEAN);
    /* Points that only ever group digits are as likely those of an address, 192.168.100.200. */
    if (reading == 1 && key->fits.marks & FITTING_HAS_POINT &&
        !(key->fits.marks & (FITTING_HAS_COMMA | FITTING_DIFFERS)) &&
        !(key->fits.types[0] & TYPE_BIT(TYPE_NUMERIC)))
        types &= TYPE_BIT(TYPE_TEXT);
    for (size_t i = 0; i < COUNT_OF(preferred_types); i++)
        if (types & TYPE_BIT(preferred_types[i]))
            return preferred_types[i];
    return TYPE_TEXT;
}

static bool is_number(type_id id)
{
    return id == TYPE_BIGINT || id == TYPE_NUMERIC;
}

/* The decimal mark, if the key's values are numbers under only one. */
static decimal_mark shown_mark(const key_profile *key)
{
    const bool by_point = is_number(best_type(key, 0)), by_comma = is_number(best_type(key, 1));
    return by_point == by_comma ? DECIMAL_MARK_UNKNOWN
           : by_point           ? DECIMAL_MARK_POINT
                                : DECIMAL_MARK_COMMA;
}

static void notice_text(profile *self, const char *name, slice cell, const char *cause)
{
    if (self->options->notice)
        self->options->notice(
            self->options->context,
            arena_printf(self->memory, "column \"%s\" is text, because \"%s\" %s", name,
                         slice_printable(cell, MAX_NAME_BYTES, self->memory), cause));
}

static type_id stay_text(profile *self, const key_profile *key, const char *name,
                         const char *choice)
{
    notice_text(self, name, key->example,
                arena_printf(self->memory, "can be read in more than one way; %s settles it",
                             input_options_spell(self->options, choice, self->memory)));
    return TYPE_TEXT;
}

static bool is_text(type_id id)
{
    return id == TYPE_TEXT || id == TYPE_JSONB;
}

/* By the rules of values.c, so that the load finds a reading for every value. */
static type_id choose_type(profile *self, const key_profile *key, const char *name,
                           readings marks_shown)
{
    const type_id first = best_type(key, 0), second = best_type(key, 1);
    if (first == TYPE_TEXT && second == TYPE_TEXT && key->fits.marks & FITTING_NEEDS_ORDER)
        return stay_text(self, key, name, "date-order");
    if (key->strays > 0 && key->strays <= MAX_STRAYS && key->strays < key->typed_cells)
        notice_text(
            self, name, key->first_stray,
            arena_printf(self->memory, "fits no other type, though most of its cells do%s",
                         input_options_hint_null(self->options, key->first_stray, self->memory)));
    if (is_text(first) || is_text(second))
        return is_text(second) ? first : second;
    if (!(key->fits.marks & FITTING_DIFFERS))
        return first;
    if (!is_number(first))
        return stay_text(self, key, name, "date-order");
    return key->fits.marks & FITTING_HAS_COMMA || marks_shown & DECIMAL_MARK_COMMA
               ? stay_text(self, key, name, "decimal")
               : first;
}

/* In a family that is split, the plain name goes to the key that spells it, or else to the head. */
static const char *choose_name(profile *self, int at)
{
    const key_profile *key = &self->keys.items[at];
    const int speller = find_key(self, slice_of(key->plain.text));
    const bool is_plain =
        !self->keys.items[key->head].is_split || at == (speller >= 0 ? speller : key->head);
    if (is_plain && *key->plain.text)
        return arena_strdup(self->memory, key->plain.text);
    return name_can_be_kept(key->written)
               ? key->written.data
               : arena_strdup(self->memory, name_with_checksum(key->written).text);
}

static void join_families(profile *self)
{
    VECTOR_EACH (key, self->keys) {
        key_profile *head = &self->keys.items[key->head];
        if (key == head || head->is_split)
            continue;
        fitting_narrow(&head->fits, key->fits);
        head->is_used |= key->is_used;
        head->has_values |= key->has_values;
        head->first_stray = head->strays > 0 ? head->first_stray : key->first_stray;
        head->strays += key->strays;
        head->typed_cells += key->typed_cells;
        head->example = head->example.data ? head->example : key->example;
        key->is_used = false;
    }
}

const schema *profile_columns(profile *self, decimal_mark *mark)
{
    join_families(self);
    readings marks_shown = 0;
    VECTOR_EACH (key, self->keys)
        marks_shown |= key->is_used ? shown_mark(key) : 0;
    *mark = marks_shown == DECIMAL_MARK_COMMA ? DECIMAL_MARK_COMMA : self->options->decimal;

    schema *columns = ARENA_NEW(self->memory, schema);
    columns->fields = ARENA_ARRAY(self->memory, field, self->keys.count);
    for (int at = 0; (size_t)at < self->keys.count; at++) {
        if (!self->keys.items[at].is_used)
            continue;
        const char *name = choose_name(self, at);
        const type_id type = choose_type(self, &self->keys.items[at], name, marks_shown);
        columns->fields[columns->count++] = (field){.name = name, .type = TYPE(type)};
    }
    return columns;
}
