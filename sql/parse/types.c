/* Type names, and the literals that start with one. */
#include "base/suggest.h"
#include "sql/parse/grammar.h"
#include "sql/parse/parser.h"

#define MAX_VARCHAR_LENGTH 10485760
#define REAL_BITS 24
#define DOUBLE_BITS 53
#define TIME_DIGITS 6

static const struct {
    const char *phrase;
    type_id id;
} grammatical_types[] = {
    {"double precision", TYPE_DOUBLE},
    {"character varying", TYPE_VARCHAR},
    {"char varying", TYPE_VARCHAR},
    {"character", TYPE_BPCHAR},
    {"char", TYPE_BPCHAR},
    {"float", TYPE_DOUBLE},
    {"dec", TYPE_NUMERIC},
};

static const refusal refused_types[] = {
    {"json", "the type json", "use jsonb"},
    {"smallserial", "the type smallserial", "use smallint and supply the values"},
    {"serial", "the type serial", "use integer and supply the values"},
    {"bigserial", "the type bigserial", "use bigint and supply the values"},
    {"money", "the type money", "use numeric"},
    {"timetz", "the type timetz", "use time or timestamptz"},
    {"bit", "the type bit", NULL},
    {"inet", "the type inet", "use text"},
    {"xml", "the type xml", "use text"},
    {"point", "the type point", "use two columns"},
    {0},
};

/* What users of other systems write. */
static const struct {
    const char *written, *meant;
} foreign_types[] = {
    {"string", "text"}, {"double", "double precision"}, {"datetime", "timestamp"},
    {"long", "bigint"}, {"tinyint", "smallint"},        {"blob", "bytea"},
};

static void fail_unknown_type(parser *self, identifier name)
{
    suggestion near = {.typed = name.name};
    for (int id = TYPE_BOOLEAN; type_is_storable(id); id++)
        suggestion_offer(&near, type_table[id].name);
    suggestion_offer(&near, "timestamp");
    suggestion_offer(&near, "timestamptz");
    suggestion_offer(&near, "varchar");
    for (size_t i = 0; i < COUNT_OF(foreign_types); i++)
        if (strcmp(name.name, foreign_types[i].written) == 0)
            near.best = foreign_types[i].meant;
    parser_fail(self, name.position, SQLSTATE_NO_OBJECT, "type \"%s\" does not exist%s", name.name,
                near.best ? arena_printf(self->memory, "; did you mean %s?", near.best) : "");
}

bool parser_accept_catalog(parser *self)
{
    const token *word = &self->current;
    if (strcmp(word->kind == TOKEN_QUOTED_NAME ? word->text : word->spelling, "pg_catalog") != 0 ||
        strcmp(parser_peek(self).spelling, ".") != 0)
        return false;
    parser_advance(self);
    parser_advance(self);
    return true;
}

static type_id parse_type_name(parser *self)
{
    bool is_qualified = parser_accept_catalog(self);
    for (size_t i = 0; !is_qualified && i < COUNT_OF(grammatical_types); i++)
        if (parser_accept(self, grammatical_types[i].phrase))
            return grammatical_types[i].id;
    parser_refuse(self, refused_types);
    identifier name = parse_name(self, "a type");
    type_id id;
    if (type_find(name.name, &id) && id != TYPE_UNKNOWN)
        return id;
    /* The catalog's name for an array type is its element's, after an underscore. */
    if (name.name[0] == '_' && type_find(name.name + 1, &id) && type_array_of(id) != TYPE_UNKNOWN)
        return type_array_of(id);
    fail_unknown_type(self, name);
    return TYPE_TEXT;
}

static int32_t parse_modifier(parser *self, const char *what, int32_t least, int32_t most)
{
    int position = parser_position(self);
    bool negative = parser_accept(self, "-");
    if (self->current.kind != TOKEN_NUMBER) {
        parser_expected(self, what);
        return least;
    }
    char *end;
    long number = strtol(self->current.text, &end, 10) * (negative ? -1 : 1);
    if (*end || number < least || number > most)
        parser_fail(self, position, SQLSTATE_BAD_PARAMETER, "%s must be from %d to %d", what, least,
                    most);
    parser_advance(self);
    return self->failed ? least : (int32_t)number;
}

static void parse_modifiers(parser *self, bool is_float, sql_type *type, int32_t *time_digits)
{
    if (is_float) {
        if (parse_modifier(self, "the precision of a float", 1, DOUBLE_BITS) <= REAL_BITS)
            type->id = TYPE_REAL;
    } else if (type->id == TYPE_NUMERIC) {
        type->precision = parse_modifier(self, "the precision of a numeric", 1, DECIMAL_DIGITS);
        if (parser_accept(self, ","))
            type->scale = parse_modifier(self, "the scale of this numeric", 0, type->precision);
    } else if (type->id == TYPE_VARCHAR || type->id == TYPE_BPCHAR) {
        type->precision = parse_modifier(self, "the length of a varchar", 1, MAX_VARCHAR_LENGTH);
    } else if (type->id >= TYPE_TIME && type->id <= TYPE_INTERVAL) {
        *time_digits = parse_modifier(self, "the precision of a time", 0, TIME_DIGITS);
    } else {
        parser_fail(self, parser_position(self), SQLSTATE_SYNTAX, "the type %s takes no modifier",
                    type_table[type->id].name);
    }
    parser_expect(self, ")");
}

/* As in PostgreSQL, a declared size or a second pair of brackets says nothing. */
static void parse_array_suffix(parser *self, sql_type *type)
{
    bool is_array = parser_accept(self, "array");
    for (; parser_accept(self, "["); is_array = true) {
        if (self->current.kind == TOKEN_NUMBER)
            parser_advance(self);
        parser_expect(self, "]");
    }
    if (is_array && type_is_array(type->id))
        parser_unsupported(self, "an array of arrays", "use jsonb");
    else if (is_array)
        type->id = type_array_of(type->id);
}

/* A time's digits after the point are no part of its type. */
static sql_type parse_type_and_digits(parser *self, int32_t *time_digits)
{
    *time_digits = TIME_DIGITS;
    bool is_float = parser_at(self, "float");
    bool is_char = parser_at(self, "char") || parser_at(self, "character");
    sql_type type = TYPE(parse_type_name(self));
    type.precision = is_char && type.id == TYPE_BPCHAR;
    if (parser_accept(self, "("))
        parse_modifiers(self, is_float, &type, time_digits);
    if (type.id == TYPE_TIME && parser_at(self, "with time zone"))
        parser_unsupported(self, "time with time zone", "use time or timestamptz");
    if (type.id == TYPE_TIMESTAMP && parser_accept(self, "with time zone"))
        type.id = TYPE_TIMESTAMPTZ;
    else if (type.id == TYPE_TIMESTAMP || type.id == TYPE_TIME)
        parser_accept(self, "without time zone");
    parse_array_suffix(self, &type);
    return type;
}

sql_type parse_type(parser *self)
{
    int position = parser_position(self);
    int32_t time_digits;
    sql_type type = parse_type_and_digits(self, &time_digits);
    if (time_digits != TIME_DIGITS)
        parser_fail(
            self, position, SQLSTATE_UNSUPPORTED,
            "a precision other than microseconds is only supported in a cast; leave it out");
    return type;
}

static ast_expr *rounded(parser *self, ast_expr *time, int32_t digits)
{
    if (digits == TIME_DIGITS)
        return time;
    const char *written = arena_printf(self->memory, "%d", digits);
    ast_expr *node = node_operator(self, time->position, "round seconds", time,
                                   node_new(self, AST_NUMBER, time->position, written));
    node->label = node_name(time);
    return node;
}

ast_expr *parse_cast_of(parser *self, int position, ast_expr *operand)
{
    int32_t time_digits;
    sql_type type = parse_type_and_digits(self, &time_digits);
    return rounded(self, node_cast(self, position, operand, type), time_digits);
}

ast_expr *parse_time_precision(parser *self, ast_expr *time)
{
    if (!parser_accept(self, "("))
        return time;
    int32_t digits = parse_modifier(self, "the precision of a time", 0, TIME_DIGITS);
    parser_expect(self, ")");
    return rounded(self, time, digits);
}

bool parser_at_typed_literal(const parser *self)
{
    static const char *const openings[] = {
        "timestamp with time",
        "timestamp without time",
        "timestamp (",
        "time with time",
        "time without time",
        "double precision",
        "character varying",
        "numeric (",
        "decimal (",
        "varchar (",
        "char (",
    };
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (parser_at(self, openings[i]))
            return true;
    if (self->current.kind != TOKEN_WORD || !parser_at_name(self))
        return false;
    token_kind next = parser_peek(self).kind;
    return next == TOKEN_STRING || (next == TOKEN_NUMBER && parser_at(self, "interval"));
}

/* INTERVAL '1' MINUTE. PostgreSQL takes a plural for an alias and the number for seconds, which
 * nobody means, so plurals are units here. */
static void parse_interval_unit(parser *self, ast_expr *literal)
{
    static const char *const units[] = {"year",   "month",  "week",        "day",        "hour",
                                        "minute", "second", "millisecond", "microsecond"};
    const char *word = self->current.spelling;
    bool is_number = !literal->text[strspn(literal->text, " +-.0123456789")];
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        size_t size = strlen(units[i]);
        if (strncmp(word, units[i], size) != 0 ||
            (word[size] && (!is_number || strcmp(word + size, "s") != 0)))
            continue;
        if (!is_number || strcmp(parser_peek(self).spelling, "to") == 0)
            parser_unsupported(self, "this interval qualifier",
                               "put the units in the string, as in INTERVAL '1 hour 30 minutes'");
        literal->text = arena_printf(self->memory, "%s %s", literal->text, units[i]);
        parser_advance(self);
        return;
    }
}

ast_expr *parse_typed_literal(parser *self)
{
    int position = parser_position(self);
    bool has_modifier = strcmp(parser_peek(self).spelling, "(") == 0;
    int32_t time_digits;
    sql_type type = parse_type_and_digits(self, &time_digits);
    if (self->current.kind != TOKEN_STRING) {
        parser_expected(self, type.id == TYPE_INTERVAL ? "a string, as in INTERVAL '5 minutes'"
                                                       : "a string");
        return node_new(self, AST_NULL, position, NULL);
    }
    ast_expr *literal = parse_primary(self);
    if (type.id == TYPE_INTERVAL)
        parse_interval_unit(self, literal);
    /* A literal of char with no length keeps its own. */
    type.precision = type.id == TYPE_BPCHAR && !has_modifier ? 0 : type.precision;
    return rounded(self, node_cast(self, position, literal, type), time_digits);
}

bool sql_parse_type(slice text, arena *memory, sql_type *out, error *err)
{
    parser self = {.source = text, .memory = memory, .err = err};
    parser_advance(&self);
    *out = parse_type(&self);
    if (self.current.kind != TOKEN_END)
        parser_expected(&self, "the end of the type");
    return !self.failed;
}
