/* COPY, with its options in parentheses or in the older syntax without them. */
#include "base/scan.h"
#include "sql/parse/ast_copy.h"
#include "sql/parse/grammar.h"

typedef enum {
    OPTION_FORMAT,
    OPTION_HEADER,
    OPTION_DELIMITER,
    OPTION_NULL,
    OPTION_QUOTE,
    OPTION_ESCAPE,
    OPTION_FORCE_QUOTE,
    OPTION_FORCE_NOT_NULL,
    OPTION_FORCE_NULL,
    OPTION_ENCODING,
    OPTION_FREEZE,
    OPTION_COUNT
} option_id;

#define ONLY_CSV (1U << COPY_CSV)
#define NOT_BINARY (1U << COPY_TEXT | 1U << COPY_CSV)
#define ANY_FORMAT (NOT_BINARY | 1U << COPY_BINARY)

static const struct {
    const char *name;
    const char *old_phrase;
    unsigned formats;
    bool takes_columns, takes_string;
} options[OPTION_COUNT] = {
    [OPTION_FORMAT] = {"format", NULL, ANY_FORMAT, .takes_string = true},
    [OPTION_HEADER] = {"header", "header", ANY_FORMAT, .takes_string = false},
    [OPTION_DELIMITER] = {"delimiter", "delimiter", NOT_BINARY, .takes_string = true},
    [OPTION_NULL] = {"null", "null", NOT_BINARY, .takes_string = true},
    [OPTION_QUOTE] = {"quote", "quote", ONLY_CSV, .takes_string = true},
    [OPTION_ESCAPE] = {"escape", "escape", ONLY_CSV, .takes_string = true},
    [OPTION_FORCE_QUOTE] = {"force_quote", "force quote", ONLY_CSV, .takes_columns = true},
    [OPTION_FORCE_NOT_NULL] = {"force_not_null", "force not null", ONLY_CSV, .takes_columns = true},
    [OPTION_FORCE_NULL] = {"force_null", "force null", ONLY_CSV, .takes_columns = true},
    [OPTION_ENCODING] = {"encoding", "encoding", ANY_FORMAT, .takes_string = true},
    [OPTION_FREEZE] = {"freeze", "freeze", ANY_FORMAT, .takes_string = false},
};

/* An option as it was written. */
typedef struct {
    int position; /* 0 if it was not */
    const char *text;
    copy_columns columns;
} setting;

static setting *begin_setting(parser *self, setting *given, option_id id, int position)
{
    if (given[id].position)
        parser_fail(self, position, SQLSTATE_SYNTAX, "COPY has the option %s twice",
                    options[id].name);
    given[id] = (setting){.position = position, .text = "true"};
    return &given[id];
}

static const char *parse_word_or_literal(parser *self)
{
    if (self->current.kind != TOKEN_STRING && self->current.kind != TOKEN_NUMBER)
        return parse_label(self, "the option's value").name;
    const char *text = self->current.text;
    parser_advance(self);
    return text;
}

static void parse_option(parser *self, setting *given)
{
    const identifier name = parse_label(self, "the name of an option");
    option_id id = 0;
    while (id < OPTION_COUNT && strcmp(options[id].name, name.name) != 0)
        id++;
    if (id == OPTION_COUNT) {
        parser_fail(self, name.position, SQLSTATE_SYNTAX, "COPY has no option \"%s\"", name.name);
        return;
    }
    setting *item = begin_setting(self, given, id, name.position);
    if (options[id].takes_columns) {
        item->columns.all = parser_accept(self, "*");
        if (!item->columns.all)
            item->columns.names = parse_column_names(self);
    } else if (options[id].takes_string || !(parser_at(self, ",") || parser_at(self, ")"))) {
        item->text = parse_word_or_literal(self);
    }
}

/* False if none stands here. */
static bool parse_old_option(parser *self, setting *given)
{
    const int position = parser_position(self);
    if (parser_at(self, "csv") || parser_at(self, "binary")) {
        begin_setting(self, given, OPTION_FORMAT, position)->text = parse_word_or_literal(self);
        return true;
    }
    option_id id = OPTION_HEADER;
    while (id < OPTION_COUNT && !parser_accept(self, options[id].old_phrase))
        id++;
    if (id == OPTION_COUNT)
        return false;
    setting *item = begin_setting(self, given, id, position);
    if (options[id].takes_string) {
        parser_accept(self, "as");
        item->text = parse_word_or_literal(self);
    } else if (options[id].takes_columns && !(item->columns.all = parser_accept(self, "*"))) {
        do {
            const identifier name = parse_name(self, "a column name");
            ARENA_PUSH(self->memory, item->columns.names, name);
        } while (parser_accept(self, ","));
    }
    return true;
}

static void parse_settings(parser *self, setting *given)
{
    const int position = parser_position(self);
    if (parser_accept(self, "using delimiters") || parser_accept(self, "delimiters"))
        begin_setting(self, given, OPTION_DELIMITER, position)->text = parse_word_or_literal(self);
    parser_accept(self, "with");
    if (parser_accept(self, "(")) {
        do
            parse_option(self, given);
        while (parser_accept(self, ","));
        parser_expect(self, ")");
    } else {
        while (parse_old_option(self, given))
            continue;
    }
    if (parser_at(self, "where"))
        parser_unsupported(self, "COPY with WHERE", "filter the rows in a query or a view");
}

/* The place of the text among the words, which end with NULL; or -1. */
static int find_word(const char *text, const char *const *words)
{
    for (int at = 0; words[at]; at++)
        if (strcasecmp(text, words[at]) == 0)
            return at;
    return -1;
}

static copy_format read_format(parser *self, const setting *item)
{
    static const char *const names[] = {
        [COPY_TEXT] = "text", [COPY_CSV] = "csv", [COPY_BINARY] = "binary", NULL};
    const int found = item->position ? find_word(item->text, names) : COPY_TEXT;
    if (found < 0)
        parser_fail(self, item->position, SQLSTATE_BAD_PARAMETER,
                    "COPY has no format \"%s\"; there are text, csv and binary", item->text);
    return (copy_format)MAX(found, 0);
}

static copy_header read_header(parser *self, const setting *item)
{
    static const char *const no[] = {"false", "off", "0", NULL};
    static const char *const yes[] = {"true", "on", "1", NULL};
    if (!item->position || find_word(item->text, no) >= 0)
        return COPY_NO_HEADER;
    if (find_word(item->text, yes) >= 0)
        return COPY_HEADER;
    if (strcasecmp(item->text, "match") != 0)
        parser_fail(self, item->position, SQLSTATE_SYNTAX, "HEADER takes true, false or match");
    return COPY_HEADER_MATCH;
}

static char read_character(parser *self, const setting *given, option_id id, char otherwise)
{
    if (!given[id].position)
        return otherwise;
    if (strlen(given[id].text) != 1)
        parser_fail(self, given[id].position, SQLSTATE_UNSUPPORTED,
                    "COPY's %s must be one character of one byte", options[id].name);
    return given[id].text[0];
}

static void read_settings(parser *self, const setting *given, ast_copy *copy)
{
    static const char *const encodings[] = {"utf8", "utf-8", "unicode", NULL};
    const setting *null = &given[OPTION_NULL], *encoding = &given[OPTION_ENCODING];
    copy->format = read_format(self, &given[OPTION_FORMAT]);
    const bool is_csv = copy->format == COPY_CSV;
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        if (!given[id].position || options[id].formats & 1U << copy->format)
            continue;
        const bool needs_csv = options[id].formats == ONLY_CSV;
        parser_fail(self, given[id].position, needs_csv ? SQLSTATE_UNSUPPORTED : SQLSTATE_SYNTAX,
                    "COPY's %s is only for %s", options[id].name,
                    needs_csv ? "the format csv" : "the formats text and csv");
    }
    copy->header = read_header(self, &given[OPTION_HEADER]);
    copy->delimiter = read_character(self, given, OPTION_DELIMITER, is_csv ? ',' : '\t');
    copy->quote = read_character(self, given, OPTION_QUOTE, '"');
    copy->escape = read_character(self, given, OPTION_ESCAPE, copy->quote);
    copy->null_text = slice_of(null->position ? null->text : is_csv ? "" : "\\N");
    copy->force_quote = given[OPTION_FORCE_QUOTE].columns;
    copy->force_not_null = given[OPTION_FORCE_NOT_NULL].columns;
    copy->force_null = given[OPTION_FORCE_NULL].columns;
    if (encoding->position && find_word(encoding->text, encodings) < 0)
        parser_fail(self, encoding->position, SQLSTATE_UNSUPPORTED,
                    "COPY takes only the encoding UTF8; weir pub also reads UTF-16 and "
                    "Windows-1252");
}

static void check_settings(parser *self, const setting *given, const ast_copy *copy)
{
    const bool is_csv = copy->format == COPY_CSV, is_out = copy->query != NULL;
    const char delimiter = copy->delimiter, *null = copy->null_text.data;
    const bool is_in_escapes = delimiter == '\\' || delimiter == '.' || is_digit(delimiter) ||
                               (delimiter >= 'a' && delimiter <= 'z');
    const struct {
        bool is_broken;
        option_id culprit;
        const char *code, *rule;
    } rules[] = {
        {delimiter == '\r' || delimiter == '\n', OPTION_DELIMITER, SQLSTATE_BAD_PARAMETER,
         "cannot be a line end"},
        {strpbrk(null, "\r\n") != NULL, OPTION_NULL, SQLSTATE_BAD_PARAMETER,
         "cannot hold a line end"},
        {!is_csv && is_in_escapes, OPTION_DELIMITER, SQLSTATE_BAD_PARAMETER,
         "cannot be a backslash, a point, a digit or a small letter in the format text"},
        {copy->header && copy->format == COPY_BINARY, OPTION_HEADER, SQLSTATE_UNSUPPORTED,
         "is only for the formats text and csv"},
        {copy->header == COPY_HEADER_MATCH && is_out, OPTION_HEADER, SQLSTATE_UNSUPPORTED,
         "can be matched only by COPY FROM"},
        {is_csv && delimiter == copy->quote, OPTION_DELIMITER, SQLSTATE_BAD_PARAMETER,
         "must differ from its quote"},
        {given[OPTION_FORCE_QUOTE].position && !is_out, OPTION_FORCE_QUOTE, SQLSTATE_UNSUPPORTED,
         "is only for COPY TO"},
        {given[OPTION_FORCE_NOT_NULL].position && is_out, OPTION_FORCE_NOT_NULL,
         SQLSTATE_UNSUPPORTED, "is only for COPY FROM"},
        {given[OPTION_FORCE_NULL].position && is_out, OPTION_FORCE_NULL, SQLSTATE_UNSUPPORTED,
         "is only for COPY FROM"},
        {strchr(null, delimiter) != NULL, OPTION_NULL, SQLSTATE_UNSUPPORTED,
         "cannot hold its delimiter"},
        {is_csv && strchr(null, copy->quote), OPTION_NULL, SQLSTATE_UNSUPPORTED,
         "cannot hold its quote"},
    };
    for (size_t at = 0; at < COUNT_OF(rules); at++)
        if (rules[at].is_broken)
            parser_fail(self, given[rules[at].culprit].position, rules[at].code, "COPY's %s %s",
                        options[rules[at].culprit].name, rules[at].rule);
}

static statement *new_query(parser *self, ast_select *select)
{
    statement *query = ARENA_NEW(self->memory, statement);
    *query = (statement){STATEMENT_SELECT, .select = select};
    return query;
}

static statement *select_columns(parser *self, const ast_copy *copy)
{
    const int position = copy->target.position;
    ast_select *select = ARENA_NEW(self->memory, ast_select);
    select->position = position;
    select->from = ARENA_NEW(self->memory, ast_from);
    *select->from = (ast_from){FROM_RELATION, position, .name = copy->target.name};
    VECTOR_EACH (name, copy->columns) {
        const ast_target target = {.value = node_new(self, AST_COLUMN, name->position, name->name)};
        ARENA_PUSH(self->memory, select->targets, target);
    }
    if (copy->columns.count == 0) {
        const ast_target star = {.value = node_new(self, AST_STAR, position, NULL)};
        ARENA_PUSH(self->memory, select->targets, star);
    }
    return new_query(self, select);
}

static void parse_table(parser *self, ast_copy *copy)
{
    copy->target = parse_relation_name(self);
    if (parser_at(self, "("))
        copy->columns = parse_column_names(self);
    VECTOR_EACH (name, copy->columns)
        for (const identifier *other = copy->columns.items; other < name; other++)
            if (strcmp(name->name, other->name) == 0)
                parser_fail(self, name->position, SQLSTATE_DUPLICATE_COLUMN,
                            "column \"%s\" is listed twice", name->name);
    if (parser_accept(self, "to"))
        copy->query = select_columns(self, copy);
    else if (!parser_accept(self, "from"))
        parser_expected(self, "FROM STDIN or TO STDOUT");
}

ast_copy *parse_copy(parser *self)
{
    ast_copy *copy = ARENA_NEW(self->memory, ast_copy);
    setting given[OPTION_COUNT] = {0};
    if (parser_at(self, "binary"))
        parse_old_option(self, given);
    if (parser_accept(self, "(")) {
        copy->query = new_query(self, parse_query(self));
        parser_expect(self, ")");
        parser_expect(self, "to");
    } else {
        parse_table(self, copy);
    }
    if (self->current.kind == TOKEN_STRING || parser_at(self, "program"))
        parser_unsupported(self, "COPY with a file or a program on the server",
                           "use psql's \\copy, which works on the client, or weir pub");
    if (!parser_accept(self, "stdin") && !parser_accept(self, "stdout"))
        parser_expected(self, copy->query ? "STDOUT" : "STDIN");
    parse_settings(self, given);
    read_settings(self, given, copy);
    check_settings(self, given, copy);
    return copy;
}
