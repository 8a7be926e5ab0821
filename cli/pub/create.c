#include "cli/pub/create.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/output/printer.h"
#include "cli/output/terminal.h"
#include "client/batches.h"
#include "sql/parse/parser.h"

static void write_definition(const char *name, const schema *columns, buffer *out)
{
    buffer_append_string(out, "CREATE STREAM ");
    sql_quote_name(name, out);
    buffer_append_string(out, " (");
    for (uint32_t i = 0; i < columns->count; i++) {
        buffer_append_string(out, i > 0 ? ",\n    " : "\n    ");
        sql_quote_name(columns->fields[i].name, out);
        buffer_printf(out, " %s", type_table[columns->fields[i].type.id].name);
    }
    buffer_append_string(out, "\n);\n");
}

/* The columns' names are safe on a terminal already. */
static void print_definition(const char *name, const schema *columns)
{
    buffer shown = {0}, sql = {0};
    terminal_escape(slice_of(name), &shown);
    write_definition(isatty(STDOUT_FILENO) ? buffer_string(&shown) : name, columns, &sql);
    output_write(&sql);
    buffer_free(&shown);
    buffer_free(&sql);
}

static bool define(weir_client *client, const char *name, const schema *columns, error *err)
{
    if (columns->count == 0)
        return error_set(err, SQLSTATE_NO_COLUMN, "the input has no columns to make %s from", name);
    buffer sql = {0};
    write_definition(name, columns, &sql);
    bool ok = weir_exec(client, buffer_string(&sql), NULL, 0, NULL) == WEIR_OK;
    if (ok)
        print_definition(name, columns);
    else if ((ok = error_is(client_error(), SQLSTATE_DUPLICATE_RELATION)))
        command_note("%s was created meanwhile, and keeps its columns", name);
    else
        *err = *client_error();
    buffer_free(&sql);
    return ok;
}

bool create_stream_for(weir_client *client, const char *name, input *const *inputs, size_t count,
                       input_options *reading, error *err)
{
    profile *seen = profile_new(reading);
    bool ok = true, saw_all = true;
    for (size_t i = 0; ok && i < count; i++) {
        bool is_whole;
        ok = input_profile(inputs[i], seen, &is_whole, err);
        saw_all &= is_whole;
    }
    if (ok && !saw_all)
        command_note("the input goes on, so its first %" PRIu64 " row%s the columns",
                     profile_rows(seen), profile_rows(seen) == 1 ? " decides" : "s decide");
    ok = ok && define(client, name, profile_columns(seen, &reading->decimal), err);
    profile_destroy(&seen);
    return ok;
}
