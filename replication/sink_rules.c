#include "replication/sink_rules.h"

bool sink_check_options(const relation *sink, const char *const *known, error *err)
{
    VECTOR_EACH (option, sink->outside.options) {
        buffer names = {0};
        bool is_known = false;
        for (const char *const *name = known; *name; name++) {
            is_known |= strcmp(*name, option->name) == 0;
            buffer_printf(&names, "%s%s", names.size ? ", " : "", *name);
        }
        if (!is_known)
            error_fill(err, SQLSTATE_BAD_PARAMETER, "this sink has no option \"%s\"; it takes: %s",
                       option->name, buffer_string(&names));
        buffer_free(&names);
        if (!is_known)
            return false;
    }
    return true;
}

bool update_changes(const batch *rows, uint32_t row, column_list columns)
{
    for (uint32_t i = 0; i < columns.count; i++) {
        const column *values = &rows->columns[schema_find_id(rows->schema, columns.ids[i])];
        if (!column_equal_at(values, row, values, row + 1))
            return true;
    }
    return false;
}
