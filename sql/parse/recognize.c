/* MATCH_RECOGNIZE, and the patterns within it. */
#include "sql/parse/ast_recognize.h"
#include "sql/parse/grammar.h"

#define MAX_QUANTIFIER 100000

static const refusal refused_outputs[] = {
    {"all rows", "ALL ROWS PER MATCH", "use ONE ROW PER MATCH, with aggregates in MEASURES"},
    {0},
};

static const refusal refused_primaries[] = {
    {"permute (", "PERMUTE", "write the orders out, as in (A B | B A)"},
    {"{", "an exclusion, {- -},", "it has no effect on ONE ROW PER MATCH"},
    {0},
};

static bool at_symbol(const parser *self, char symbol)
{
    return self->current.spelling[0] == symbol;
}

/* The lexer reads +?| as one operator, so a pattern takes it a character at a time. */
static bool accept_symbol(parser *self, char symbol)
{
    if (!at_symbol(self, symbol))
        return false;
    self->current.end = self->current.start + 1;
    parser_advance(self);
    return true;
}

static ast_pattern *pattern_new(parser *self, ast_pattern_kind kind)
{
    ast_pattern *made = ARENA_NEW(self->memory, ast_pattern);
    made->kind = kind;
    made->position = parser_position(self);
    return made;
}

static uint32_t parse_bound(parser *self, uint32_t otherwise)
{
    if (self->current.kind != TOKEN_NUMBER)
        return otherwise;
    char *end;
    unsigned long bound = strtoul(self->current.text, &end, 10);
    if (*end || bound > MAX_QUANTIFIER)
        parser_fail(self, parser_position(self), SQLSTATE_SYNTAX,
                    "a quantifier takes whole numbers from 0 to %d", MAX_QUANTIFIER);
    parser_advance(self);
    return (uint32_t)bound;
}

static void parse_bounds(parser *self, ast_pattern *repeat)
{
    if (parser_at(self, "}"))
        parser_expected(self, "a number");
    repeat->least = parse_bound(self, 0);
    repeat->most = parser_accept(self, ",") ? parse_bound(self, PATTERN_UNBOUNDED) : repeat->least;
    parser_expect(self, "}");
    if (repeat->most < MAX(repeat->least, 1))
        parser_fail(self, repeat->position, SQLSTATE_SYNTAX,
                    "a quantifier's upper bound must be at least 1, and at least its lower bound");
}

static ast_pattern *parse_quantifier(parser *self, ast_pattern *repeated)
{
    ast_pattern *repeat = pattern_new(self, PATTERN_REPEAT);
    repeat->most = PATTERN_UNBOUNDED;
    if (accept_symbol(self, '+'))
        repeat->least = 1;
    else if (accept_symbol(self, '?'))
        repeat->most = 1;
    else if (strcmp(parser_peek(self).spelling, "-") != 0 && accept_symbol(self, '{'))
        parse_bounds(self, repeat);
    else if (!accept_symbol(self, '*'))
        return repeated;
    repeat->reluctant = accept_symbol(self, '?');
    ARENA_PUSH(self->memory, repeat->parts, repeated);
    return repeat;
}

static ast_pattern *parse_choice(parser *self);

static ast_pattern *parse_factor(parser *self)
{
    parser_refuse(self, refused_primaries);
    if (at_symbol(self, '^') || at_symbol(self, '$'))
        parser_unsupported(self, "an anchor in a pattern", NULL);
    ast_pattern *primary;
    if (parser_accept(self, "(")) {
        primary = parse_choice(self);
        parser_expect(self, ")");
    } else {
        primary = pattern_new(self, PATTERN_VARIABLE);
        primary->variable = parse_name(self, "a pattern variable").name;
    }
    return parse_quantifier(self, primary);
}

static ast_pattern *parse_sequence(parser *self)
{
    ast_pattern *sequence = pattern_new(self, PATTERN_SEQUENCE);
    do {
        ast_pattern *part = parse_factor(self);
        ARENA_PUSH(self->memory, sequence->parts, part);
    } while (self->current.kind != TOKEN_END && !at_symbol(self, ')') && !at_symbol(self, '|'));
    return sequence;
}

static ast_pattern *parse_choice(parser *self)
{
    ast_pattern *choice = pattern_new(self, PATTERN_CHOICE);
    if (!parser_descend(self))
        return choice;
    do {
        ast_pattern *part = parse_sequence(self);
        ARENA_PUSH(self->memory, choice->parts, part);
    } while (accept_symbol(self, '|'));
    parser_ascend(self);
    return choice;
}

static void parse_order(parser *self, ast_recognize *clauses)
{
    do {
        ast_order key = parse_order_key(self);
        ARENA_PUSH(self->memory, clauses->order_by, key);
    } while (parser_accept(self, ","));
}

/* With one row for a match, RUNNING and FINAL mean the same. */
static void skip_semantics(parser *self)
{
    token next = parser_peek(self);
    if (next.kind == TOKEN_WORD && !lexer_is_reserved(next.spelling) &&
        !parser_accept(self, "running"))
        parser_accept(self, "final");
}

static void parse_measures(parser *self, ast_recognize *clauses)
{
    do {
        skip_semantics(self);
        ast_assignment measure = {.value = parse_expression(self)};
        parser_expect(self, "as");
        measure.name = parse_label(self, "the measure's name");
        ARENA_PUSH(self->memory, clauses->measures, measure);
    } while (parser_accept(self, ","));
}

static void parse_skip(parser *self, ast_recognize *clauses)
{
    parser_expect(self, "match skip");
    if (parser_accept(self, "past")) {
        parser_expect(self, "last row");
    } else if (parser_accept(self, "to next row")) {
        clauses->skip = SKIP_TO_NEXT_ROW;
    } else {
        parser_expect(self, "to");
        clauses->skip = parser_accept(self, "first") ? SKIP_TO_FIRST : SKIP_TO_LAST;
        if (clauses->skip == SKIP_TO_LAST)
            parser_accept(self, "last");
        clauses->skip_to = parse_name(self, "a pattern variable");
    }
}

static void parse_subsets(parser *self, ast_recognize *clauses)
{
    do {
        ast_subset subset = {.name = parse_name(self, "the subset's name")};
        parser_expect(self, "=");
        subset.members = parse_column_names(self);
        ARENA_PUSH(self->memory, clauses->subsets, subset);
    } while (parser_accept(self, ","));
}

static void parse_definitions(parser *self, ast_recognize *clauses)
{
    do {
        ast_assignment definition = {.name = parse_name(self, "a pattern variable")};
        parser_expect(self, "as");
        definition.value = parse_expression(self);
        ARENA_PUSH(self->memory, clauses->definitions, definition);
    } while (parser_accept(self, ","));
}

static ast_recognize *parse_clauses(parser *self)
{
    ast_recognize *clauses = ARENA_NEW(self->memory, ast_recognize);
    if (parser_accept(self, "partition by"))
        clauses->partition_by = parse_expression_list(self);
    if (parser_accept(self, "order by"))
        parse_order(self, clauses);
    if (parser_accept(self, "measures"))
        parse_measures(self, clauses);
    parser_refuse(self, refused_outputs);
    if (parser_accept(self, "one"))
        parser_expect(self, "row per match");
    if (parser_accept(self, "after"))
        parse_skip(self, clauses);
    parser_expect(self, "pattern (");
    clauses->pattern = parse_choice(self);
    parser_expect(self, ")");
    if (parser_accept(self, "within"))
        clauses->within = parse_expression(self);
    if (parser_accept(self, "subset"))
        parse_subsets(self, clauses);
    if (parser_accept(self, "define"))
        parse_definitions(self, clauses);
    return clauses;
}

ast_from *parse_match_recognize(parser *self, ast_from *source)
{
    int position = parser_position(self);
    if (!parser_accept(self, "match_recognize (") || !parser_descend(self))
        return source;
    ast_from *call = ARENA_NEW(self->memory, ast_from);
    *call = (ast_from){.kind = FROM_FUNCTION,
                       .position = position,
                       .name = "match_recognize",
                       .source = source,
                       .recognize = parse_clauses(self)};
    parser_expect(self, ")");
    parser_ascend(self);
    return call;
}
