#include "cli/sql/completion.h"

#include <ctype.h>

#include "base/scan.h"
#include "cli/output/terminal.h"
#include "cli/sql/backslash.h"
#include "sql/parse/lexer.h"
#include "sql/parse/parser.h"

#define CATALOG_WAIT_MS 2000

/* Lists of words, with a space after each. */
static const char verbs[] =
    "abort alter begin call commit create delete describe do drop end erase explain flush insert "
    "release rollback savepoint select set show start suppose table update upsert values with ";
/* Those that the lexer does not reserve. */
static const char other_keywords[] =
    "add advance agents analyze batch between bigint boolean by bytea cascade changes close "
    "conflict ctable ctables dataflow dataflows date declare delete double each emit exists "
    "filter history if index indexes insert integer interval jsonb key loop materialized merge "
    "nothing now nulls numeric origin over partition portion precision procedure procedures raise "
    "real rename replace rhythm set since sink sinks slide smallint source sources start stream "
    "streams system_time text time timestamp timestamptz transaction trigger triggers update uuid "
    "valid_time values varchar view views watermark windows zone ";
/* Functions that the planner itself knows, and pg_proc does not list. */
static const char planned_functions[] =
    "avg bool_and bool_or coalesce count dense_rank first_value greatest lag last_value lead least "
    "max min nullif rank row_number stddev string_agg sum variance watermark ";
static const char from_functions[] =
    "bsort cumulate generate_series hop match_recognize on_change on_silence "
    "resample retained session tumble ";
static const char schemas[] = "information_schema pg_catalog public weir ";
/* SHOW lists each of these by its plural. */
static const char listed_objects[] = "dataflow procedure trigger window ";
static const char before_relation[] =
    "ctable describe from into join stream table update view \\d \\d+ ";

typedef struct {
    weir_client *catalog;
    slice text;
    slice typed;     /* of the word, without any opening quote */
    bool is_quoted;  /* the word has one */
    slice qualifier; /* what stands before a dot before the word */
    arena *memory;
    completion found;
} search;

static bool is_listed(const char *list, slice word)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1)
        if ((size_t)(end - list) == word.size && strncasecmp(list, word.data, word.size) == 0)
            return true;
    return false;
}

static bool matches(const search *self, slice name)
{
    return name.size >= self->typed.size && (self->is_quoted ? strncmp : strncasecmp)(
                                                name.data, self->typed.data, self->typed.size) == 0;
}

static void add(search *self, const char *choice)
{
    ARENA_PUSH(self->memory, self->found.choices, choice);
}

/* In lower case if that is how it starts. */
static void offer_keyword(search *self, slice word)
{
    if (self->is_quoted || !matches(self, word))
        return;
    char *choice = arena_strndup(self->memory, word.data, word.size);
    if (self->typed.size == 0 || !islower((unsigned char)*self->typed.data))
        for (char *at = choice; *at; at++)
            *at = (char)toupper((unsigned char)*at);
    add(self, choice);
}

static void offer_function(search *self, slice name)
{
    if (!self->is_quoted && is_letter(*name.data) && matches(self, name) && terminal_is_safe(name))
        add(self, arena_printf(self->memory, "%.*s(", SLICE_ARGS(name)));
}

/* One with control characters is left out: it could be neither shown nor edited. */
static void offer_name(search *self, slice name)
{
    if (!matches(self, name) || !terminal_is_safe(name))
        return;
    buffer quoted = {0};
    sql_quote_name(arena_strndup(self->memory, name.data, name.size), &quoted);
    const char *quote = self->is_quoted && *quoted.data != '"' ? "\"" : "";
    add(self, arena_printf(self->memory, "%s%s%s", quote, buffer_string(&quoted), quote));
    buffer_free(&quoted);
}

typedef void offer(search *self, slice word);

static void offer_list(search *self, const char *list, offer *each)
{
    for (const char *end; (end = strchr(list, ' ')); list = end + 1)
        each(self, (slice){list, (size_t)(end - list)});
}

/* The first column of its rows. False if it fails. */
static bool offer_query(search *self, const char *sql, offer *each)
{
    weir_cursor *cursor = self->catalog ? weir_cursor_open(self->catalog, sql, NULL, 0) : NULL;
    if (!cursor)
        return false;
    for (weir_rows *rows; weir_cursor_fetch(cursor, 0, CATALOG_WAIT_MS, &rows) == WEIR_OK;)
        for (size_t row = 0; row < weir_row_count(rows); row++)
            if (!weir_is_null(rows, row, 0))
                each(self, slice_of(weir_get_text(rows, row, 0)));
    weir_cursor_close(&cursor);
    return true;
}

static void offer_relations(search *self)
{
    offer_query(self, "SHOW STREAMS", offer_name);
    offer_query(self, "SHOW CTABLES", offer_name);
}

static bool is_name(const token *word)
{
    return word->kind == TOKEN_QUOTED_NAME ||
           (word->kind == TOKEN_WORD && !lexer_is_reserved(word->spelling));
}

static bool offer_columns_of(search *self, slice relation)
{
    return offer_query(self, arena_printf(self->memory, "DESCRIBE %.*s", SLICE_ARGS(relation)),
                       offer_name);
}

/* Of the relations that the statement names, on either side of the cursor. */
static bool offer_columns_in_reach(search *self)
{
    bool has_relation = false, is_expected = false, in_from = false;
    error ignored;
    for (token word = {0}, next; lexer_read(self->text, word.end, self->memory, &word, &ignored) &&
                                 word.kind != TOKEN_END;) {
        const slice spelling = slice_of(word.spelling);
        if (!is_expected || !is_name(&word)) {
            if (word.kind == TOKEN_WORD && !is_name(&word) && !slice_is(spelling, "as"))
                in_from = slice_is(spelling, "from");
            is_expected = is_listed(before_relation, spelling) || slice_is(spelling, "on") ||
                          (in_from && slice_is(spelling, ","));
            continue;
        }
        const size_t start = word.start;
        lexer_read(self->text, word.end, self->memory, &next, &ignored);
        is_expected = is_listed(from_functions, spelling) && strcmp(next.spelling, "(") == 0;
        if (is_expected)
            word = next;
        else if (strcmp(next.spelling, ".") == 0)
            lexer_read(self->text, next.end, self->memory, &word, &ignored);
        if (!is_expected && word.end > start)
            has_relation |=
                offer_columns_of(self, (slice){self->text.data + start, word.end - start});
    }
    return has_relation;
}

static void offer_qualified(search *self)
{
    if (is_listed(schemas, self->qualifier))
        offer_query(self,
                    arena_printf(self->memory,
                                 "SELECT table_name FROM information_schema.tables WHERE "
                                 "table_schema = lower('%.*s')",
                                 SLICE_ARGS(self->qualifier)),
                    offer_name);
    else if (!offer_columns_of(self, self->qualifier)) /* it may be an alias */
        offer_columns_in_reach(self);
}

static void offer_anything(search *self)
{
    if (!offer_columns_in_reach(self))
        offer_query(
            self,
            "SELECT column_name FROM information_schema.columns WHERE table_schema = 'public'",
            offer_name);
    if (self->typed.size == 0)
        return;
    offer_relations(self);
    offer_query(self, "SELECT proname FROM pg_catalog.pg_proc WHERE prokind = 'f'", offer_function);
    offer_list(self, planned_functions, offer_function);
    offer_list(self, other_keywords, offer_keyword);
    for (size_t i = 0; lexer_reserved_word(i); i++)
        offer_keyword(self, slice_of(lexer_reserved_word(i)));
}

static bool is_part_of_word(char c)
{
    return is_letter(c) || is_digit(c) || c == '_' || c == '\\' || c == '+' || c & 0x80;
}

/* The word that ends at `*at`, to whose start that moves. */
static slice take_word_before(slice text, size_t *at)
{
    const size_t end = *at;
    while (*at > 0 && is_part_of_word(text.data[*at - 1]))
        --*at;
    while (*at < end && text.data[*at] != '\\' && memchr(text.data + *at, '+', end - *at))
        ++*at;
    return (slice){text.data + *at, end - *at};
}

/* The same for a word, or a single mark, that spaces may follow. */
static slice take_token_before(slice text, size_t *at)
{
    while (*at > 0 && is_space(text.data[*at - 1]))
        --*at;
    const slice word = take_word_before(text, at);
    return word.size > 0 || *at == 0 ? word : (slice){text.data + --*at, 1};
}

/* False inside a string or a comment. */
static bool find_word(search *self, size_t cursor)
{
    const char *text = self->text.data;
    char open = 0; /* what ends the string, name or comment at hand */
    size_t at = cursor;
    for (size_t i = 0; i < cursor; i++) {
        const bool starts_comment = strncmp(text + i, "--", 2) == 0;
        if (open ? text[i] != open : text[i] != '"' && text[i] != '\'' && !starts_comment)
            continue;
        open = open ? '\0' : starts_comment ? '\n' : text[i];
        at = open ? i : cursor;
    }
    self->is_quoted = open == '"';
    self->typed =
        open ? (slice){text + at + 1, cursor - at - 1} : take_word_before(self->text, &at);
    self->found.start = at;
    if (at > 0 && text[--at] == '.')
        self->qualifier = take_word_before(self->text, &at);
    return !open || self->is_quoted;
}

static void offer_for_place(search *self)
{
    size_t at = self->found.start;
    const slice before = take_token_before(self->text, &at);
    const slice earlier = take_token_before(self->text, &at);
    if (self->typed.size > 0 && *self->typed.data == '\\') {
        for (size_t i = 0; backslash_name(i); i++)
            if (matches(self, slice_of(backslash_name(i))))
                add(self, backslash_name(i));
    } else if (slice_is(before, ".")) {
        offer_qualified(self);
    } else if (is_listed("call ", before)) {
        offer_query(self, "SHOW PROCEDURES", offer_name);
    } else if (is_listed(listed_objects, before) && is_listed("create drop replace ", earlier)) {
        offer_query(self, arena_printf(self->memory, "SHOW %.*ss", SLICE_ARGS(before)), offer_name);
    } else if (before.size == 0 || slice_is(before, ";")) {
        offer_list(self, verbs, offer_keyword);
    } else if (is_listed(before_relation, before) ||
               (slice_is(before, "(") && is_listed(from_functions, earlier))) {
        offer_relations(self);
        if (self->typed.size > 0 && is_listed("from join ", before))
            offer_list(self, from_functions, offer_function);
    } else {
        offer_anything(self);
    }
}

static int compare_choices(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

completion completion_find(weir_client *catalog, slice text, size_t cursor, arena *memory)
{
    search self = {.catalog = catalog, .text = text, .qualifier = slice_of(""), .memory = memory};
    if (find_word(&self, cursor))
        offer_for_place(&self);
    const char **choices = self.found.choices.items;
    if (!choices)
        return self.found;
    qsort(choices, self.found.choices.count, sizeof *choices, compare_choices);
    size_t kept = 1;
    for (size_t i = 1; i < self.found.choices.count; i++)
        if (strcmp(choices[i], choices[kept - 1]) != 0)
            choices[kept++] = choices[i];
    self.found.choices.count = kept;
    return self.found;
}
