/* CREATE WINDOW. */
#include "base/quantity.h"
#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

static bool read_extent(change *self, const ast_expr *written, bool is_by_time, int64_t *extent)
{
    value given;
    if (!plan_constant(written, TYPE(is_by_time ? TYPE_INTERVAL : TYPE_INTEGER), self->scratch,
                       &given, self->err))
        return change_locate(self, written->position);
    *extent = given.as_int;
    if (given.is_null ||
        (is_by_time &&
         (given.as_interval.months || !duration_from_interval(given.as_interval, extent))) ||
        *extent <= 0)
        return change_fail(self, *written, SQLSTATE_BAD_PARAMETER,
                           "the size and the slide of a window must be above zero%s",
                           is_by_time ? ", in days or smaller units" : "");
    return true;
}

static bool find_time_column(change *self, relation *window, identifier name)
{
    const int at = columns_require(self, window, name);
    if (at < 0)
        return false;
    field *time = &window->schema.fields[at];
    if (time->type.id != TYPE_TIMESTAMP && time->type.id != TYPE_TIMESTAMPTZ)
        return change_fail(self, name, SQLSTATE_TYPE_MISMATCH,
                           "RANGE needs a timestamp or timestamptz column, and \"%s\" is %s",
                           name.name, type_format(time->type, self->scratch));
    time->not_null = true;
    window->options.window.time_column = time->id;
    return true;
}

static bool define_extent(change *self, relation *window)
{
    const ast_extent *written = &self->ddl->extent;
    window_options *extent = &window->options.window;
    *extent = (window_options){.slide = 1, .is_by_time = written->is_by_time};
    if (!read_extent(self, written->size, written->is_by_time, &extent->size) ||
        (written->slide && !read_extent(self, written->slide, written->is_by_time, &extent->slide)))
        return false;
    if (written->slide && extent->slide > extent->size)
        return change_fail(self, *written->slide, SQLSTATE_BAD_PARAMETER,
                           "a window cannot slide by more than its size, or rows would never be in "
                           "it");
    return !written->time_column.name || find_time_column(self, window, written->time_column);
}

bool window_define(change *self, relation *window)
{
    static const char *const hidden[WINDOW_HIDDEN_COLUMNS] = {"_number", "_mark"};
    const ast_ddl *ddl = self->ddl;
    if (ddl->key.count || ddl->watermark)
        return change_fail(self, ddl->name, SQLSTATE_BAD_DEFINITION,
                           "a window has no PRIMARY KEY and no WATERMARK");
    VECTOR_EACH (option, ddl->options)
        if (strcmp(option->name.name, "agent") != 0)
            return change_fail(self, option->name, SQLSTATE_BAD_PARAMETER,
                               "a window has one option: agent");
    window->next_column_id = 1;
    window->schema.fields =
        ARENA_ARRAY(window->memory, field, ddl->columns.count + WINDOW_HIDDEN_COLUMNS);
    VECTOR_EACH (written, ddl->columns)
        if (!columns_add(self, window, written))
            return false;
    if (!define_extent(self, window))
        return false;
    window->key = (column_list){
        arena_copy(window->memory, &window->next_column_id, sizeof window->next_column_id), 1};
    for (size_t at = 0; at < WINDOW_HIDDEN_COLUMNS; at++)
        if (!columns_add(
                self, window,
                &(ast_column){{hidden[at], ddl->name.position}, TYPE(TYPE_BIGINT), false, NULL}))
            return false;
    /* Nobody follows its changes. Transactions that are open check them. */
    window->options.retention_us = HOUR_US;
    return true;
}
