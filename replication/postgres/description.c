#include "replication/postgres/description.h"

#include <inttypes.h>
#include <xxhash.h>

#include "replication/postgres/row_builder.h"

/* In a mirror's memo, after the number of a column that had a value too wide for its type. */
#define AS_TEXT_MARK 't'

pg_description *pg_description_new(void)
{
    arena *memory = arena_new();
    pg_description *self = ARENA_NEW(memory, pg_description);
    self->memory = memory;
    return self;
}

void pg_description_destroy(pg_description **self)
{
    arena *memory = *self ? (*self)->memory : NULL;
    *self = NULL;
    if (memory)
        arena_destroy(&memory);
}

void pg_description_format(const pg_description *self, buffer *out)
{
    buffer_printf(out, "%x %x %x %" PRIx64 " %" PRIx64 " %" PRIx64, self->oid, self->file,
                  (unsigned)self->last_number, self->columns_digest, self->values_digest,
                  self->publication_digest);
    VECTOR_EACH (each, self->columns)
        buffer_printf(out, " %x %x", (unsigned)each->number, each->type_oid);
}

/* Leaves `*text` where it is if no number follows. */
static uint64_t read_hex(const char **text)
{
    char *end;
    const uint64_t number = strtoull(*text, &end, 16);
    *text = end;
    return number;
}

pg_description *pg_description_parse(const char *text)
{
    pg_description *self = pg_description_new();
    self->oid = (uint32_t)read_hex(&text);
    self->file = (uint32_t)read_hex(&text);
    self->last_number = (int)read_hex(&text);
    self->columns_digest = read_hex(&text);
    self->values_digest = read_hex(&text);
    self->publication_digest = read_hex(&text);
    for (int number; (number = (int)read_hex(&text)) > 0;)
        ARENA_PUSH(self->memory, self->columns,
                   (pg_column){.number = number, .type_oid = (uint32_t)read_hex(&text)});
    if (*text || self->columns.count == 0)
        pg_description_destroy(&self);
    return self;
}

uint64_t pg_description_digest(const pg_description *self)
{
    /* Without the publication, which a table leaves when its mirror stops. */
    pg_description unpublished = *self;
    unpublished.publication_digest = 0;
    buffer text = {0};
    pg_description_format(&unpublished, &text);
    buffer_printf(&text, " %d %d", self->problem != NULL, self->copy_problem != NULL);
    const uint64_t digest = XXH3_64bits(text.data, text.size);
    buffer_free(&text);
    return digest;
}

int pg_description_find(const pg_description *self, int number)
{
    for (size_t i = 0; i < self->columns.count; i++)
        if (self->columns.items[i].number == number)
            return (int)i;
    return -1;
}

pg_difference pg_description_compare(const pg_description *before, const pg_description *after)
{
    /* TRUNCATE and VACUUM FULL give a new file alone. With an altered column it may be the work of
     * ALTER ... TYPE ... USING, or of a default that differs from row to row. */
    const bool has_new_file = before->file != after->file;
    const bool has_altered_columns = before->columns_digest != after->columns_digest;
    if (before->oid != after->oid || before->values_digest != after->values_digest ||
        before->publication_digest != after->publication_digest ||
        (has_new_file && has_altered_columns))
        return TABLE_REWRITTEN;

    size_t kept = 0, added = 0;
    VECTOR_EACH (each, after->columns) {
        const int at = pg_description_find(before, each->number);
        if (at >= 0 && before->columns.items[at].type_oid == each->type_oid)
            kept++;
        else if (each->number > before->last_number)
            added++;
        else
            return TABLE_REWRITTEN;
    }
    /* Each partition has its own value for rows older than a column. */
    if ((int)added != after->last_number - before->last_number ||
        (added > 0 && (kept < before->columns.count || after->is_partitioned)))
        return TABLE_REWRITTEN;
    return has_new_file || has_altered_columns ? TABLE_ALTERED : TABLE_SAME;
}

/* What a mirror's memo, which is the table's oid and a column number for each field, says. */
typedef struct {
    int number; /* 0 if it is of another table */
    bool is_as_text;
} origin;

static origin *read_origins(const relation *mirror, uint32_t oid, arena *memory)
{
    origin *origins = arena_zeroed(memory, mirror->schema.count * sizeof *origins);
    const char *text = mirror->outside.memo ? mirror->outside.memo : "";
    const bool is_same_table = read_hex(&text) == oid;
    for (uint32_t i = 0; i < mirror->schema.count; i++) {
        const int number = (int)read_hex(&text);
        origins[i] = (origin){is_same_table ? number : 0, *text == AS_TEXT_MARK};
        text += origins[i].is_as_text;
    }
    return origins;
}

static int find_field(const pg_description *table, const pg_column *wanted, const schema *fields,
                      const origin *origins)
{
    for (uint32_t i = 0; i < fields->count; i++)
        if (origins[i].number == wanted->number)
            return (int)i;
    const int at = schema_find(fields, wanted->name);
    return at >= 0 && pg_description_find(table, origins[at].number) < 0 ? at : -1;
}

static void set_key(const pg_description *table, relation *mirror)
{
    mirror->key = (column_list){ARENA_ARRAY(mirror->memory, uint32_t, mirror->schema.count), 0};
    for (uint32_t i = 0; i < mirror->schema.count; i++) {
        const int position = table->columns.items[i].key_position;
        mirror->schema.fields[i].not_null = position > 0;
        if (position > 0) {
            mirror->key.ids[position - 1] = mirror->schema.fields[i].id;
            mirror->key.count++;
        }
    }
}

static bool is_same_definition(const relation *a, const relation *b)
{
    bool is_same = a->schema.count == b->schema.count && column_list_equal(a->key, b->key) &&
                   a->outside.memo && strcmp(a->outside.memo, b->outside.memo) == 0;
    for (uint32_t i = 0; is_same && i < a->schema.count; i++)
        is_same = a->schema.fields[i].id == b->schema.fields[i].id &&
                  strcmp(a->schema.fields[i].name, b->schema.fields[i].name) == 0;
    return is_same;
}

pg_redefinition pg_description_apply(const pg_description *self, const relation *mirror,
                                     int as_text)
{
    relation *changed = relation_copy(mirror);
    arena *memory = changed->memory;
    const schema old = changed->schema;
    const origin *origins = read_origins(mirror, self->oid, memory);
    changed->schema = (schema){ARENA_ARRAY(memory, field, self->columns.count), 0};
    changed->next_column_id = MAX(changed->next_column_id, 1);
    bool needs_copy = false;
    buffer memo = {0};
    buffer_printf(&memo, "%x", self->oid);

    VECTOR_EACH (each, self->columns) {
        const int at = find_field(self, each, &old, origins);
        const bool is_as_text = each->number == as_text || (at >= 0 && origins[at].is_as_text) ||
                                (each->missing && at < 0 && old.count > 0 &&
                                 !pg_text_fits(each->type, slice_of(each->missing)));
        const type_id type = is_as_text ? TYPE_TEXT : each->type;
        const bool is_kept = at >= 0 && old.fields[at].type.id == type;
        field made =
            is_kept ? old.fields[at] : (field){.id = changed->next_column_id++, .type = TYPE(type)};
        made.name = arena_strdup(memory, each->name);
        if (at < 0 && old.count > 0 && each->missing)
            made.default_text = arena_strdup(memory, each->missing);
        changed->schema.fields[changed->schema.count++] = made;
        needs_copy |= at >= 0 && (!is_kept || origins[at].number != each->number);
        buffer_printf(&memo, " %x", (unsigned)each->number);
        if (is_as_text)
            buffer_append_char(&memo, AS_TEXT_MARK);
    }
    changed->outside.memo = arena_strdup(memory, buffer_string(&memo));
    buffer_free(&memo);
    set_key(self, changed);
    needs_copy |= !column_list_equal(mirror->key, changed->key);
    if (is_same_definition(mirror, changed))
        relation_release(&changed);
    return (pg_redefinition){changed, needs_copy};
}
