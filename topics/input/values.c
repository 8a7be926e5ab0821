#include "topics/input/values.h"

#include "base/scan.h"
#include "base/value_text.h"

/* A value with two readings. */
typedef struct {
    uint32_t target;
    slice text;
    bool is_number;
    /* 1.234 is SQL's own form, and 1,234 is an integer in only one way. */
    bool is_usually_point;
} doubt;

static const field *field_at(const reader *from, uint32_t target)
{
    return &from->options->fields->fields[target];
}

static bool is_number_type(type_id id)
{
    return id >= TYPE_SMALLINT && id <= TYPE_NUMERIC;
}

static bool has_decimal_commas(const reader *from)
{
    for (uint32_t i = 0; i < from->options->fields->count; i++)
        if (from->habits[i].shown & DECIMAL_MARK_COMMA &&
            is_number_type(field_at(from, i)->type.id))
            return true;
    return false;
}

/* What the column says so far: one reading, both if it contradicts itself, or none. */
static readings reading_for(const reader *from, const doubt *about)
{
    const column_habit *habit = &from->habits[about->target];
    if (habit->shown)
        return habit->shown;
    const bool is_usual = about->is_usually_point || habit->has_grouped_integer;
    return is_usual && !has_decimal_commas(from) ? DECIMAL_MARK_POINT : 0;
}

bool values_are_in_doubt(const reader *from)
{
    for (uint32_t i = 0; i < from->options->fields->count; i++)
        if (from->habits[i].surveyed == SURVEY_FAR && !reading_for(from, &(doubt){.target = i}))
            return true;
    return false;
}

static const char *remedy(const reader *from, bool is_number)
{
    return input_options_spell(from->options, is_number ? "decimal" : "date-order", from->memory);
}

/* A near survey reads the part at hand. A far one goes on while any column is in doubt, so that no
 * stretch of the input is surveyed for one column after another. */
static void survey(reader *from, const doubt *about, survey_reach reach)
{
    from->habits[about->target].surveyed = reach;
    reader ahead = reader_fork(from);
    ahead.survey = reach;
    ahead.habits = from->habits;
    ahead.state = from->format->start(&ahead, from->state);
    error ignored; /* the load itself meets it later */
    for (bool is_starved; reader_read(&ahead, from->part.now_us, &is_starved, &ignored) &&
                          reach == SURVEY_FAR && values_are_in_doubt(from);) {
        if (is_starved && source_would_wait(ahead.source))
            reader_notice(from, NOTICE_WAITING,
                          "waiting for a row that shows how to read \"%s\" in column \"%s\"; %s "
                          "spares the wait",
                          slice_printable(about->text, MAX_NAME_BYTES, from->memory),
                          field_at(from, about->target)->name, remedy(from, about->is_number));
        if (is_starved && (source_ended(ahead.source) || !source_fill(ahead.source, &ignored)))
            break;
    }
    reader_free(&ahead);
}

static bool refuse(const reader *from, const doubt *about, const char *cause, error *err)
{
    return error_quoting(err, about->is_number ? SQLSTATE_BAD_TEXT : SQLSTATE_BAD_DATETIME,
                         about->is_number ? "the number " : "the date ", about->text,
                         arena_printf(from->memory, " %s; settle it with %s", cause,
                                      remedy(from, about->is_number)));
}

static bool refuse_as_ambiguous(const reader *from, const doubt *about, error *err)
{
    return refuse(from, about,
                  about->is_number ? "may have decimals or thousands"
                                   : "can be read in more than one way",
                  err);
}

/* Rows that have gone out cannot be read again, so a value that shows them wrong must not pass. */
static bool agrees_with_earlier(const reader *from, const doubt *about, readings one, error *err)
{
    const readings assumed = from->habits[about->target].assumed;
    return !assumed || assumed == one ||
           refuse(from, about, "does not go with the way that earlier rows were read", err);
}

/* For a value that has only that reading. */
static bool learn(reader *from, const doubt *about, readings one, error *err)
{
    from->habits[about->target].shown |= one;
    return agrees_with_earlier(from, about, one, err);
}

static void notice_reading(reader *from, const doubt *about, readings one)
{
    static const char *const ways[2][2] = {{"the month first", "the day first"},
                                           {"a decimal point", "a decimal comma"}};
    reader_notice(from, about->is_number ? NOTICE_DECIMAL_MARK : NOTICE_DATE_ORDER,
                  "reading \"%s\" with %s, as column \"%s\" shows",
                  slice_printable(about->text, MAX_NAME_BYTES, from->memory),
                  ways[about->is_number][one - 1], field_at(from, about->target)->name);
}

/* The reading for a value that has both, or none, with an error. */
static readings settle(reader *from, const doubt *about, error *err)
{
    column_habit *habit = &from->habits[about->target];
    if (from->survey) {
        const survey_reach served = reading_for(from, about) ? SURVEY_NEAR : from->survey;
        habit->surveyed = MAX(habit->surveyed, served);
        return error_set(err, SQLSTATE_DATA, "in doubt");
    }
    if (habit->surveyed < SURVEY_NEAR)
        survey(from, about, SURVEY_NEAR);
    if (habit->surveyed < SURVEY_FAR && !reading_for(from, about))
        survey(from, about, SURVEY_FAR);

    const readings one = reading_for(from, about);
    if (one == 0 || one == BOTH_READINGS)
        return refuse_as_ambiguous(from, about, err);
    if (!agrees_with_earlier(from, about, one, err))
        return 0;
    if (!about->is_number || one == DECIMAL_MARK_COMMA ||
        memchr(about->text.data, ',', about->text.size))
        notice_reading(from, about, one);
    return habit->assumed = one;
}

decimal_mark values_decimal_mark(const reader *from, uint32_t target)
{
    const readings known = from->habits[target].shown | from->habits[target].assumed;
    if (from->options->decimal)
        return from->options->decimal;
    return known == BOTH_READINGS ? DECIMAL_MARK_UNKNOWN : (decimal_mark)known;
}

/* As value_parse(), but 36.0 and 1e3 are integers too. */
static bool parse_plain(sql_type type, slice text, arena *memory, value *out, error *err)
{
    if (value_parse(type, text, memory, out, err))
        return true;
    numeral number;
    bool exact;
    return type_layout(type.id) == LAYOUT_INT && numeral_parse(text, &number) &&
           numeral_to_integer(&number, 0, &out->as_int, &exact) && exact &&
           value_fit(type, out, err);
}

/* For a number that reads differently under the two marks, or under only one. */
static readings choose_mark(reader *from, doubt *about, readings possible, error *err)
{
    const decimal_mark given = from->options->decimal;
    if (given)
        return possible & given
                   ? given
                   : refuse(from, about, "does not go with the decimal mark that was given", err);
    if (possible != BOTH_READINGS)
        return learn(from, about, possible, err) ? possible : 0;

    const slice text = slice_trim(about->text);
    const bool has_comma = memchr(text.data, ',', text.size);
    if (type_layout(field_at(from, about->target)->type.id) != LAYOUT_INT)
        about->is_usually_point = !has_comma;
    else if (has_comma && !memmem(text.data, text.size, ",000", 4))
        from->habits[about->target].has_grouped_integer = true;
    return settle(from, about, err);
}

static bool parse_number(reader *from, uint32_t target, slice text, value *out, error *err)
{
    const sql_type type = field_at(from, target)->type;
    slice plain[BOTH_READINGS];
    readings possible = 0;
    for (decimal_mark mark = DECIMAL_MARK_POINT; mark <= DECIMAL_MARK_COMMA; mark++)
        possible |= spelling_of_number(text, mark, from->memory, &plain[mark]) ? mark : 0;
    if (!possible) /* NaN, or else an error in PostgreSQL's words */
        return value_parse(type, text, from->memory, out, err);

    readings mark = DECIMAL_MARK_POINT;
    if (possible != BOTH_READINGS ||
        !slice_equal(plain[DECIMAL_MARK_POINT], plain[DECIMAL_MARK_COMMA]))
        mark = choose_mark(from, &(doubt){target, text, .is_number = true}, possible, err);
    if (!mark)
        return false;
    return parse_plain(type, plain[mark], from->memory, out, err) ||
           (error_is(err, SQLSTATE_BAD_TEXT) &&
            error_syntax(err, SQLSTATE_BAD_TEXT, type_table[type.id].name, text));
}

static bool parse_epoch(const reader *from, sql_type type, slice text, const numeral *number,
                        value *out, error *err)
{
    int shift = -3;
    for (int64_t unit_ns = from->options->epoch_unit_ns; unit_ns > 1; unit_ns /= 10)
        shift++;
    bool exact;
    const char *fault = NULL;
    if (from->options->epoch_unit_ns == 0)
        fault = "is a bare number; give its unit with";
    else if (!numeral_to_integer(number, shift, &out->as_int, &exact) || out->as_int == TIME_MAX ||
             out->as_int == TIME_MIN)
        fault = "is out of range; check the unit of";
    if (fault)
        return error_quoting(
            err, SQLSTATE_BAD_DATETIME, "the time ", text,
            arena_printf(from->memory, " %s %s", fault,
                         input_options_spell(from->options, "epoch", from->memory)));
    if (type.id == TYPE_DATE)
        out->as_int = out->as_int / DAY_US - (out->as_int % DAY_US < 0);
    return value_fit(type, out, err);
}

static bool parse_time(reader *from, uint32_t target, slice text, value *out, error *err)
{
    const input_options *options = from->options;
    const sql_type type = field_at(from, target)->type;
    memset(out, 0, sizeof *out);
    numeral number;
    if (numeral_parse(text, &number)) {
        bool packed_date =
            type.id == TYPE_DATE && !options->epoch_unit_ns && number.whole.size == 8;
        if (!packed_date)
            return parse_epoch(from, type, text, &number, out, err);
    }
    const doubt about = {.target = target, .text = text};
    const readings possible = options->date_order ? 0 : spelling_of_date(text);
    if (datetime_parse(type.id, text, options->date_order, &out->as_int, err))
        return possible == 0 || possible == BOTH_READINGS || learn(from, &about, possible, err);
    if (!error_is(err, SQLSTATE_AMBIGUOUS_DATE))
        return false;
    if (possible != BOTH_READINGS) /* a year of two digits might stand anywhere */
        return refuse_as_ambiguous(from, &about, err);
    const readings order = settle(from, &about, err);
    return order && datetime_parse(type.id, text, (date_order)order, &out->as_int, err);
}

bool values_parse(reader *from, uint32_t target, slice text, value *out, error *err)
{
    const sql_type type = field_at(from, target)->type;
    if (is_number_type(type.id))
        return parse_number(from, target, text, out, err);
    if (type.id >= TYPE_DATE && type.id <= TYPE_INTERVAL)
        text = spelling_of_time(text, from->memory);
    if (type.id >= TYPE_DATE && type.id <= TYPE_TIMESTAMPTZ)
        return parse_time(from, target, text, out, err);
    return value_parse(type, type.id == TYPE_UUID ? slice_trim(text) : text, from->memory, out,
                       err);
}

bool values_parse_plain_number(reader *from, uint32_t target, slice text, value *out, error *err)
{
    const sql_type type = field_at(from, target)->type;
    return is_number_type(type.id) ? parse_plain(type, text, from->memory, out, err)
                                   : values_parse(from, target, text, out, err);
}
