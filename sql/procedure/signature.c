#include "sql/procedure/signature.h"

#include "sql/parse/parser.h"
#include "sql/procedure/library.h"

static sql_type type_of(const ast_declaration *written, const catalog *relations)
{
    if (written->kind == DECLARED_TYPE)
        return written->type;
    const relation *owner = written->kind == DECLARED_COLUMN_TYPE
                                ? catalog_find(relations, written->relation.name)
                                : NULL;
    const int at = owner ? schema_find(&owner->schema, written->column.name) : -1;
    return at < 0 ? TYPE(TYPE_TEXT) : owner->schema.fields[at].type;
}

procedure_signature signature_of(const relation *procedure, const catalog *relations, arena *memory)
{
    static const parameter_mode modes[] = {
        [PASSED_IN] = MODE_IN, [PASSED_OUT] = MODE_OUT, [PASSED_INOUT] = MODE_INOUT};
    procedure_signature made = {.body = ""};
    const ast_ddl *ddl = routine_parse(procedure, memory, &(error){0});
    if (!ddl)
        return made;
    made.body = ddl->routine->body_text;
    VECTOR_EACH (each, ddl->routine->parameters)
        ARENA_PUSH(memory, made.parameters,
                   (procedure_parameter){each->name.name, type_of(each, relations),
                                         modes[each->passing], each->initial_text});
    VECTOR_EACH (each, ddl->routine->columns)
        ARENA_PUSH(
            memory, made.parameters,
            (procedure_parameter){each->name.name, type_of(each, relations), MODE_TABLE, NULL});
    return made;
}

const char *parameter_mode_name(parameter_mode mode)
{
    return mode == MODE_IN ? "IN" : mode == MODE_INOUT ? "INOUT" : "OUT";
}

static const char *format_list(const procedure_signature *self, bool is_table, bool has_defaults,
                               arena *memory)
{
    buffer text = {0};
    VECTOR_EACH (each, self->parameters) {
        if ((each->mode == MODE_TABLE) != is_table)
            continue;
        buffer_append_string(&text, text.size ? ", " : "");
        if (!is_table)
            buffer_printf(&text, "%s ", parameter_mode_name(each->mode));
        if (each->name) {
            sql_quote_name(each->name, &text);
            buffer_append_char(&text, ' ');
        }
        buffer_append_string(&text, type_table[each->type.id].name);
        if (has_defaults && each->default_text)
            buffer_printf(&text, " DEFAULT %s", each->default_text);
    }
    const char *kept = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    return kept;
}

const char *signature_format_parameters(const procedure_signature *self, bool has_defaults,
                                        arena *memory)
{
    return format_list(self, false, has_defaults, memory);
}

const char *signature_format_table(const procedure_signature *self, arena *memory)
{
    const char *columns = format_list(self, true, false, memory);
    return *columns ? arena_printf(memory, "TABLE(%s)", columns) : NULL;
}
