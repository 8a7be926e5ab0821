/* Which words are reserved, and how to write names and strings so that they read back the same. */
#include "sql/parse/lexer.h"
#include "sql/parse/parser.h"

/* PostgreSQL's, less those that have no use in this grammar. Weir's own keywords are not reserved,
 * so whatever names a column there names one here. Sorted. */
static const char *const reserved_words[] = {
    "all",
    "and",
    "any",
    "array",
    "as",
    "asc",
    "asymmetric",
    "both",
    "case",
    "cast",
    "check",
    "collate",
    "column",
    "constraint",
    "create",
    "cross",
    "current_date",
    "current_time",
    "current_timestamp",
    "default",
    "desc",
    "distinct",
    "do",
    "else",
    "end",
    "except",
    "false",
    "fetch",
    "for",
    "foreign",
    "from",
    "full",
    "group",
    "having",
    "ilike",
    "in",
    "inner",
    "intersect",
    "into",
    "is",
    "isnull",
    "join",
    "lateral",
    "leading",
    "left",
    "like",
    "limit",
    "localtime",
    "localtimestamp",
    "natural",
    "not",
    "notnull",
    "null",
    "offset",
    "on",
    "only",
    "or",
    "order",
    "outer",
    "overlaps",
    "primary",
    "references",
    "returning",
    "right",
    "select",
    "similar",
    "some",
    "symmetric",
    "table",
    "tablesample",
    "then",
    "to",
    "trailing",
    "true",
    "union",
    "unique",
    "using",
    "when",
    "where",
    "window",
    "with",
};

static int compare_words(const void *word, const void *entry)
{
    return strcmp(word, *(const char *const *)entry);
}

bool lexer_is_reserved(const char *word)
{
    return bsearch(word, reserved_words, COUNT_OF(reserved_words), sizeof *reserved_words,
                   compare_words);
}

const char *lexer_reserved_word(size_t number)
{
    return number < COUNT_OF(reserved_words) ? reserved_words[number] : NULL;
}

static void append_quoted(slice text, char quote, buffer *out)
{
    buffer_append_char(out, quote);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == quote)
            buffer_append_char(out, quote);
        buffer_append_char(out, text.data[i]);
    }
    buffer_append_char(out, quote);
}

void sql_quote_name(const char *name, buffer *out)
{
    bool plain = (name[0] == '_' || (name[0] >= 'a' && name[0] <= 'z')) &&
                 !name[strspn(name, "abcdefghijklmnopqrstuvwxyz_0123456789")];
    if (plain && !lexer_is_reserved(name))
        buffer_append_string(out, name);
    else
        append_quoted(slice_of(name), '"', out);
}

void sql_quote_literal(slice text, buffer *out)
{
    append_quoted(text, '\'', out);
}
