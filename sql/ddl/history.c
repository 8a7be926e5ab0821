/* The rules for a CTable with history, which can only be checked once it has its columns. */
#include "sql/ddl/change.h"

static bool find_time_column(change *self, const relation *owner, const ast_option *written,
                             uint32_t *id)
{
    const int at = columns_require(self, owner, written->setting);
    if (at < 0)
        return false;
    const field *found = &owner->schema.fields[at];
    const type_id type = found->type.id;
    if (type != TYPE_DATE && type != TYPE_TIMESTAMP && type != TYPE_TIMESTAMPTZ)
        return change_fail(self, written->setting, SQLSTATE_TYPE_MISMATCH,
                           "%s needs a date, timestamp or timestamptz column, and \"%s\" is %s",
                           written->name.name, found->name,
                           type_format(found->type, self->scratch));
    *id = found->id;
    return true;
}

bool history_find_columns(change *self, relation *owner, ast_option_list options)
{
    VECTOR_EACH (written, options) {
        const char *name = written->name.name;
        uint32_t *id = strcmp(name, "valid_from") == 0 ? &owner->options.valid_from_column
                       : strcmp(name, "valid_to") == 0 ? &owner->options.valid_to_column
                                                       : NULL;
        if (id && !find_time_column(self, owner, written, id))
            return false;
    }
    return true;
}

static const char *misfit_of(const relation *owner)
{
    const relation_options *options = &owner->options;
    const bool has_length = relation_has_valid_for(owner);
    if (!options->history && relation_has_rhythm(owner))
        return "a RHYTHM view always has history; leave that option out";
    if (!options->history && options->history_retention_us)
        return "history_retention needs history = true";
    if (!options->history && options->valid_from_column)
        return "valid_from needs history = true";
    if (!options->valid_from_column && (options->valid_to_column || has_length))
        return "valid_to and valid_for need valid_from, the column at which a row's period starts";
    if (options->valid_to_column && has_length)
        return "a period ends at valid_to or after valid_for; give only one of them";
    if (options->valid_to_column && options->valid_to_column == options->valid_from_column)
        return "valid_from and valid_to must be different columns";
    if (options->history && owner->is_bag)
        return "history needs a key, and this view has none; select all the columns of its key";
    return NULL;
}

bool history_check(change *self, const relation *owner)
{
    const char *misfit = misfit_of(owner);
    if (misfit)
        return error_set(self->err, SQLSTATE_BAD_DEFINITION, "%s", misfit);
    if (!owner->options.history)
        return true;
    if (owner->schema.count + COUNT_OF(period_fields) > MAX_COLUMNS)
        return error_set(self->err, SQLSTATE_LIMIT,
                         "a CTable with history can have at most %zu columns",
                         MAX_COLUMNS - COUNT_OF(period_fields));
    for (size_t i = 0; i < COUNT_OF(period_fields); i++)
        if (schema_find(&owner->schema, period_fields[i]->name) >= 0)
            return error_set(self->err, SQLSTATE_DUPLICATE_COLUMN,
                             "the column name \"%s\" is reserved in a CTable with history; choose "
                             "another",
                             period_fields[i]->name);
    return true;
}
