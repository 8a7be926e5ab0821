/* In these statements t is the sink's table and s its changes, whose columns are c0, c1... so that
 * no name of the user's can clash with `n` and `weight`. */
#include "replication/postgres/sink_table.h"

typedef enum { ALL_COLUMNS, KEY_COLUMNS, OTHER_COLUMNS } column_choice;

bool is_key_column(const relation *table, uint32_t id)
{
    for (uint32_t i = 0; i < table->key.count; i++)
        if (table->key.ids[i] == id)
            return true;
    return false;
}

static const char *keep(buffer *text, arena *memory)
{
    const char *kept = arena_strdup(memory, buffer_string(text));
    buffer_free(text);
    return kept;
}

const char *pg_name(const char *name, arena *memory)
{
    buffer text = {0};
    pg_quote_name(&text, name);
    return keep(&text, memory);
}

/* The pattern once for each column, with @ as its name and # as its name among the changes. Columns
 * that may be NULL take `nullable` instead, if there is one. */
static const char *each_column(const relation *input, column_choice choice, const char *pattern,
                               const char *nullable, const char *between, arena *memory)
{
    buffer text = {0};
    for (uint32_t i = 0; i < input->schema.count; i++) {
        const field *each = &input->schema.fields[i];
        if (choice != ALL_COLUMNS && is_key_column(input, each->id) != (choice == KEY_COLUMNS))
            continue;
        buffer_append_string(&text, text.size ? between : "");
        for (const char *at = nullable && !each->not_null ? nullable : pattern; *at; at++) {
            if (*at == '@')
                pg_quote_name(&text, each->name);
            else if (*at == '#')
                buffer_printf(&text, "c%u", i);
            else
                buffer_append_char(&text, *at);
        }
    }
    return keep(&text, memory);
}

static const char *list(const relation *input, column_choice choice, const char *pattern,
                        arena *memory)
{
    return each_column(input, choice, pattern, NULL, ", ", memory);
}

const char *pg_column_names(const relation *input, bool only_key, arena *memory)
{
    return list(input, only_key ? KEY_COLUMNS : ALL_COLUMNS, "@", memory);
}

/* NULLs in arrays are equal, and unlike IS NOT DISTINCT FROM that can be joined by hashing. */
static const char *alike(const relation *input, column_choice choice, arena *memory)
{
    return each_column(input, choice, "t.@ = s.#", "ARRAY[t.@] = ARRAY[s.#]", " AND ", memory);
}

static const char *insert_from(const sink_table *table, const char *rows, arena *memory)
{
    return arena_printf(memory,
                        "INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s",
                        table->name, list(table->input, ALL_COLUMNS, "@", memory),
                        list(table->input, ALL_COLUMNS, "#", memory), rows);
}

/* Rows that are as they should be stay untouched, so a new snapshot costs the database little. */
static const char *upsert_from(const sink_table *table, const char *rows, arena *memory)
{
    const relation *input = table->input;
    const char *action = "NOTHING";
    if (input->key.count < input->schema.count)
        action = arena_printf(memory, "UPDATE SET %s WHERE ROW(%s)::text <> ROW(%s)::text",
                              list(input, OTHER_COLUMNS, "@ = excluded.@", memory),
                              list(input, OTHER_COLUMNS, "t.@", memory),
                              list(input, OTHER_COLUMNS, "excluded.@", memory));
    return arena_printf(memory, "%s ON CONFLICT (%s) DO %s", insert_from(table, rows, memory),
                        list(input, KEY_COLUMNS, "@", memory), action);
}

/* Only the last change of each key counts. */
static void merge_by_key(const sink_table *table, sink_statements *out, arena *memory)
{
    const relation *input = table->input;
    const char *keys = list(input, KEY_COLUMNS, "#", memory);
    const char *same_key = each_column(input, KEY_COLUMNS, "t.@ = s.#", NULL, " AND ", memory);
    const char *last = arena_printf(
        memory, "(SELECT DISTINCT ON (%s) * FROM " SINK_CHANGES " ORDER BY %s, n DESC) s", keys,
        keys);
    out->merge[0] = arena_printf(memory, "DELETE FROM %s t USING %s WHERE s.weight < 0 AND %s",
                                 table->name, last, same_key);
    out->merge[1] = upsert_from(table, arena_printf(memory, "%s WHERE weight > 0", last), memory);
    out->replace[0] = arena_printf(
        memory, "DELETE FROM %s t WHERE NOT EXISTS (SELECT FROM " SINK_CHANGES " s WHERE %s)",
        table->name, same_key);
    out->replace[1] = upsert_from(table, SINK_CHANGES, memory);
    out->delete_null_keys = arena_printf(
        memory, "DELETE FROM %s t USING " SINK_CHANGES " s WHERE (%s) AND (%s) AND %s", table->name,
        each_column(input, KEY_COLUMNS, "t.@ IS NULL", NULL, " OR ", memory),
        each_column(input, KEY_COLUMNS, "s.# IS NULL", NULL, " OR ", memory),
        alike(input, KEY_COLUMNS, memory));
}

/* Without a key, what counts is how many copies of each row came or went. */
static void merge_by_count(const sink_table *table, sink_statements *out, arena *memory)
{
    const char *columns = list(table->input, ALL_COLUMNS, "#", memory);
    const char *net = arena_printf(
        memory,
        "(SELECT %s, min(n) AS n, sum(weight) AS weight FROM " SINK_CHANGES " GROUP BY %s) s",
        columns, columns);
    out->merge[0] = arena_printf(
        memory,
        "DELETE FROM %s t USING (SELECT t.tableoid AS part, t.ctid AS place, s.weight + "
        "row_number() OVER (PARTITION BY s.n) AS spare FROM %s t JOIN %s ON %s WHERE s.weight < 0) "
        "gone WHERE gone.spare <= 0 AND t.tableoid = gone.part AND t.ctid = gone.place",
        table->name, table->name, net, alike(table->input, ALL_COLUMNS, memory));
    out->merge[1] =
        insert_from(table, arena_printf(memory, "%s, generate_series(1, s.weight)", net), memory);
    out->replace[0] = arena_printf(memory, "DELETE FROM %s", table->name);
    out->replace[1] = insert_from(table, SINK_CHANGES, memory);
}

sink_statements sink_statements_make(const sink_table *table, arena *memory)
{
    const relation *input = table->input;
    if (input->kind == RELATION_STREAM)
        return (sink_statements){.copy = arena_printf(memory, "COPY %s (%s) FROM STDIN CSV",
                                                      table->name,
                                                      list(input, ALL_COLUMNS, "@", memory))};
    sink_statements out = {
        .copy = "COPY " SINK_CHANGES " FROM STDIN CSV",
        .set_up = arena_printf(memory,
                               "CREATE TEMP TABLE " SINK_CHANGES " ON COMMIT DELETE ROWS AS SELECT "
                               "%s, 0::bigint AS n, 0 AS weight FROM %s WITH NO DATA",
                               list(input, ALL_COLUMNS, "@ AS #", memory), table->name)};
    (input->key.count > 0 ? merge_by_key : merge_by_count)(table, &out, memory);
    return out;
}
