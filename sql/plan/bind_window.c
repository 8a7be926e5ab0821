/* TUMBLE, HOP, CUMULATE and SESSION in FROM. */
#include "base/decimal.h"
#include "base/suggest.h"
#include "sql/parse/ast_period.h"
#include "sql/plan/bind.h"
#include "sql/plan/nodes.h"
#include "sql/plan/periods/period_windows.h"
#include "sql/plan/special/window_numbers.h"

/* Far below the range of timestamps, so that sums of times, sizes and lags do not overflow. */
#define MAX_WINDOW_DAYS 36600
#define LONGEST_MONTH_DAYS 31
/* The same for lengths over numbers, in units of their last decimal place. */
#define MAX_WINDOW_UNITS INT64_C(1000000000000000000)
#define MAX_WINDOW_SCALE 15

typedef enum {
    OPTION_ZONE,
    OPTION_SLACK,
    OPTION_TIMEOUT,
    OPTION_ROWS,
    OPTION_ADVANCE,
    OPTION_COUNT
} window_option;

static const char *const option_names[OPTION_COUNT] = {"zone", "slack", "timeout", "rows",
                                                       "advance"};

#define BIT(option) (1U << (option))
#define GRID_OPTIONS (BIT(OPTION_ZONE) | BIT(OPTION_SLACK) | BIT(OPTION_TIMEOUT))
#define ROWS_OPTIONS (BIT(OPTION_ROWS) | BIT(OPTION_TIMEOUT))

typedef struct {
    const char *name;
    const char *usage;
    window_shape shape;
    uint32_t lengths; /* how many follow the column; 0 for a window of rows */
    uint32_t options;
} window_form;

/* A function's form with `rows =>` follows its plain one. */
static const window_form forms[] = {
    {"tumble", "TUMBLE(source, time column, size)", WINDOW_HOP, 1, GRID_OPTIONS},
    {"tumble", "TUMBLE(source PARTITION BY column, rows => size)", WINDOW_HOP, 0, ROWS_OPTIONS},
    {"hop", "HOP(source, time column, slide, size)", WINDOW_HOP, 2, GRID_OPTIONS},
    {"hop", "HOP(source PARTITION BY column, rows => size, advance => slide)", WINDOW_HOP, 0,
     ROWS_OPTIONS | BIT(OPTION_ADVANCE)},
    {"cumulate", "CUMULATE(source, time column, step, size)", WINDOW_CUMULATE, 2, GRID_OPTIONS},
    {"session", "SESSION(source, time column, gap)", WINDOW_SESSION, 1, 0},
};

typedef struct {
    const ast_from *syntax;
    const window_form *form;
    const ast_expr *options[OPTION_COUNT];
    const ast_expr *slide, *size;
} window_call;

static const window_form *find_form(const ast_from *call)
{
    bool of_rows = false;
    VECTOR_EACH (named, call->named_args)
        of_rows |= strcmp(named->name.name, option_names[OPTION_ROWS]) == 0;
    const window_form *found = NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (strcmp(forms[i].name, call->name) == 0 && (!found || of_rows))
            found = &forms[i];
    ASSERT(found);
    return found;
}

static bool read_option(planner *self, window_call *call, const ast_assignment *named)
{
    const identifier *name = &named->name;
    suggestion near = {.typed = name->name};
    for (uint32_t option = 0; option < OPTION_COUNT; option++) {
        if (strcmp(name->name, option_names[option]) != 0) {
            suggestion_offer(&near, option_names[option]);
            continue;
        }
        if (!(call->form->options & BIT(option)))
            return refuse(self, name->position, SQLSTATE_SYNTAX, "%s takes no argument \"%s\"",
                          call->form->usage, name->name);
        if (call->options[option])
            return refuse(self, name->position, SQLSTATE_SYNTAX,
                          "the argument \"%s\" is given twice", name->name);
        call->options[option] = named->value;
        return true;
    }
    return refuse(self, name->position, SQLSTATE_SYNTAX, "there is no argument \"%s\" in %s%s",
                  name->name, call->form->usage, planner_hint(self, near.best));
}

static bool read_arguments(planner *self, window_call *call)
{
    const ast_from *syntax = call->syntax, *source = syntax->source;
    VECTOR_EACH (named, syntax->named_args)
        if (!read_option(self, call, named))
            return false;
    uint32_t lengths = call->form->lengths;
    bool fits = syntax->args.count == (lengths ? lengths + 1 : 0);
    if (fits && lengths) {
        call->slide = syntax->args.items[1];
        call->size = syntax->args.items[lengths];
        fits =
            syntax->args.items[0]->kind == AST_COLUMN || ast_may_be_period(syntax->args.items[0]);
    } else if (fits) {
        call->size = call->options[OPTION_ROWS];
        bool advances = call->form->options & BIT(OPTION_ADVANCE);
        call->slide = advances ? call->options[OPTION_ADVANCE] : call->size;
    }
    if (!fits || !source || syntax->second_source || !call->slide || !call->size)
        return refuse(self, syntax->position, SQLSTATE_SYNTAX, "write this window as %s",
                      call->form->usage);
    if (lengths && source->partition_by.count)
        return refuse(self, source->partition_by.items[0]->position, SQLSTATE_SYNTAX,
                      "PARTITION BY is for windows of rows; sessions, slack and time-outs go by "
                      "the other columns of GROUP BY");
    for (size_t i = 0; source->kind == FROM_FUNCTION && i < COUNT_OF(forms); i++)
        if (strcmp(source->name, forms[i].name) == 0)
            return refuse(self, source->position, SQLSTATE_UNSUPPORTED,
                          "a window cannot be laid over another; make the inner one a view");
    return true;
}

static bool bind_interval(planner *self, const char *what, const ast_expr *syntax,
                          int64_t *length_us, int32_t *months)
{
    value given;
    if (!bind_constant(self, what, syntax, TYPE(TYPE_INTERVAL), &given))
        return false;
    interval span = given.is_null ? (interval){0} : given.as_interval;
    if (span.months && (!months || span.days || span.micros))
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      months ? "%s is either whole months or has none; give it in days"
                             : "%s cannot be in months or years; give it in days",
                      what);
    int128 length =
        span.months ? (int128)span.months * LONGEST_MONTH_DAYS * DAY_US : interval_length_us(span);
    if (length <= 0 || length > (int128)MAX_WINDOW_DAYS * DAY_US)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "%s must be more than zero and at most %d days", what, MAX_WINDOW_DAYS);
    *length_us = (int64_t)length;
    if (months)
        *months = span.months;
    return true;
}

static bool bind_time_lengths(planner *self, const window_call *call, window_spec *window)
{
    if (window->shape == WINDOW_SESSION) {
        bool ok = bind_interval(self, "a session's gap", call->size, &window->size_us, NULL);
        window->slide_us = window->size_us;
        return ok;
    }
    const char *what = "a window's length";
    if (!bind_interval(self, what, call->slide, &window->slide_us, &window->slide_months) ||
        !bind_interval(self, what, call->size, &window->size_us, &window->size_months))
        return false;
    if (!window->slide_months == !window->size_months)
        return true;
    if (window->shape == WINDOW_CUMULATE && window->size_months && DAY_US % window->slide_us == 0)
        return true;
    return refuse(self, call->slide->position, SQLSTATE_BAD_PARAMETER,
                  "give both lengths in months, or neither%s",
                  window->shape == WINDOW_CUMULATE
                      ? "; months can also be taken in steps that divide a day"
                      : "");
}

/* Both lengths become whole units of the finer one's last decimal place. */
static bool bind_number_lengths(planner *self, const window_call *call, bool whole,
                                window_spec *window)
{
    const ast_expr *syntax[] = {call->slide, call->size};
    int64_t *lengths[] = {&window->slide_us, &window->size_us};
    value given[2];
    for (size_t i = 0; i < 2; i++) {
        if (!bind_constant(self, "a window's length", syntax[i], TYPE(TYPE_NUMERIC), &given[i]))
            return false;
        decimal *number = &given[i].as_decimal;
        if (given[i].is_null || number->kind != DECIMAL_FINITE || number->coefficient <= 0)
            return refuse(self, syntax[i]->position, SQLSTATE_BAD_PARAMETER,
                          "a window's length must be a number more than zero");
        *number = decimal_normalise(*number);
        if (whole && number->scale > 0)
            return refuse(self, syntax[i]->position, SQLSTATE_BAD_PARAMETER,
                          "over whole numbers, a window's length must be a whole number");
        window->scale = MAX(window->scale, number->scale);
    }
    for (size_t i = 0; i < 2; i++) {
        decimal units;
        if (window->scale > MAX_WINDOW_SCALE ||
            !decimal_round(given[i].as_decimal, window->scale, ROUND_DOWN, &units, self->err) ||
            units.coefficient >= MAX_WINDOW_UNITS)
            return refuse(self, syntax[i]->position, SQLSTATE_BAD_PARAMETER,
                          "a window's length can have at most 18 digits, %d of them decimals",
                          MAX_WINDOW_SCALE);
        *lengths[i] = (int64_t)units.coefficient;
    }
    return true;
}

static bool check_lengths(planner *self, const window_call *call, const window_spec *window)
{
    int position = call->size->position;
    if (window->shape == WINDOW_CUMULATE && window->size_us % window->slide_us != 0)
        return refuse(self, position, SQLSTATE_BAD_PARAMETER,
                      "the size must be a whole number of steps; the order is %s",
                      call->form->usage);
    if (window->slide_us > window->size_us)
        return refuse(self, position, SQLSTATE_BAD_PARAMETER,
                      "this HOP slides further than its size, so events between its windows would "
                      "be lost; the order is %s",
                      call->form->usage);
    if ((window->size_us - 1) / window->slide_us >= MAX_WINDOWS_PER_ROW)
        return refuse(self, position, SQLSTATE_LIMIT,
                      "this puts a row in more than %d windows; use a longer %s",
                      MAX_WINDOWS_PER_ROW, window->shape == WINDOW_HOP ? "slide" : "step");
    return true;
}

static bool bind_zone(planner *self, const ast_expr *syntax, const field *time, window_spec *window)
{
    if (time->type.id != TYPE_TIMESTAMPTZ)
        return refuse(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                      "a zone needs a timestamptz column, and \"%s\" is %s", time->name,
                      type_table[time->type.id].name);
    value name;
    if (!bind_constant(self, "a window's zone", syntax, TYPE(TYPE_TEXT), &name))
        return false;
    if (name.is_null)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER, "a zone cannot be NULL");
    slice text = string_slice(&name.as_string);
    window->zone_name = arena_strndup(self->memory, text.data, text.size);
    window->zone = time_zone_find(text, self->err);
    return window->zone || planner_failed_at(self, syntax->position);
}

static bool bind_slack(planner *self, const ast_expr *syntax, window_spec *window)
{
    value events;
    if (!bind_constant(self, "slack", syntax, TYPE(TYPE_BIGINT), &events))
        return false;
    if (events.is_null || events.as_int < 0)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "slack is a number of events, from 0 up");
    window->closing = CLOSE_BY_SLACK;
    window->slack = events.as_int;
    return true;
}

static bool bind_options(planner *self, const window_call *call, const field *time,
                         window_spec *window)
{
    const ast_expr *zone = call->options[OPTION_ZONE], *slack = call->options[OPTION_SLACK];
    const ast_expr *timeout = call->options[OPTION_TIMEOUT];
    return (!zone || bind_zone(self, zone, time, window)) &&
           (!slack || bind_slack(self, slack, window)) &&
           (!timeout || bind_interval(self, "a time-out", timeout, &window->timeout_us, NULL));
}

static const expr *bind_column(planner *self, const scope *names, const ast_expr *syntax)
{
    const expr *bound = bind_expr(self, &(clause){names, "FROM", NULL}, syntax);
    if (bound && bound->kind != EXPR_COLUMN)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "a window takes plain columns; work this value out in a subquery");
    return bound;
}

static bool is_whole_number(type_id id)
{
    return id == TYPE_SMALLINT || id == TYPE_INTEGER || id == TYPE_BIGINT;
}

static bool bind_over_column(planner *self, const window_call *call, const scope *names,
                             plan_node *shape)
{
    const ast_expr *syntax = call->syntax->args.items[0];
    const expr *bound = bind_column(self, names, syntax);
    if (!bound)
        return false;
    window_spec *window = &shape->window;
    window->time_column = bound->index;
    type_id type = bound->type.id;
    if (type_is_timestamp(type)) {
        window->time_lag_us = shape->input->schema.fields[bound->index].time_lag_us;
        return bind_time_lengths(self, call, window);
    }
    bool is_number = is_whole_number(type) || type_layout(type) == LAYOUT_FLOAT ||
                     type_layout(type) == LAYOUT_DECIMAL;
    const expr *size =
        bind_expr(self, &(clause){&scope_empty, "a window's length", NULL}, call->size);
    if (!size)
        return false;
    bool takes_numbers = window->shape != WINDOW_SESSION && size->type.id != TYPE_INTERVAL;
    if (!is_number || !takes_numbers)
        return refuse(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                      "this window needs a timestamp or timestamptz column%s, and \"%s\" is %s",
                      takes_numbers ? ", or a number" : "", syntax->text, type_table[type].name);
    window->closing = CLOSE_BY_SLACK;
    return bind_number_lengths(self, call, is_whole_number(type), window);
}

static bool bind_over_rows(planner *self, const window_call *call, const scope *names,
                           plan_node *shape)
{
    window_spec *window = &shape->window;
    expr_list partition = {0};
    VECTOR_EACH (syntax, call->syntax->source->partition_by) {
        const expr *bound = bind_column(self, names, *syntax);
        if (!bound)
            return false;
        ARENA_PUSH(self->memory, partition, bound);
        ARENA_PUSH(self->memory, window->partition_by, bound->index);
    }
    shape->input = window_numbers_node(self, shape->input, partition, shape->position);
    window->time_column = shape->input->schema.count - 1;
    window->closing = CLOSE_BY_COUNT;
    return bind_number_lengths(self, call, true, window);
}

/* The new window columns take the place of any that the source has, so that views stack. */
static void name_window(planner *self, const plan_node *window, const window_spec *spec,
                        scope *names)
{
    uint32_t start = window->schema.count - 2;
    const char *range = names->ranges.count ? names->ranges.items[0] : NULL;
    for (uint32_t index = start; index < window->schema.count; index++) {
        const field *added = &window->schema.fields[index];
        for (size_t i = names->columns.count; i-- > 0;)
            if (strcmp(names->columns.items[i].name, added->name) == 0)
                VECTOR_REMOVE(names->columns, i);
        scope_column made = {.range = range,
                             .name = added->name,
                             .value = expr_column(index, added->type, self->memory)};
        ARENA_PUSH(self->memory, names->columns, made);
        if (!window_is_named_by(spec, index > start))
            continue;
        dependency either_end = {.first = start, .count = 2};
        ARENA_PUSH(self->memory, either_end.keys, index);
        ARENA_PUSH(self->memory, names->dependencies, either_end);
    }
}

static plan_node *bind_over_period(planner *self, const window_call *call, plan_node *input,
                                   scope *names)
{
    if (call->form->shape == WINDOW_SESSION || call->options[OPTION_SLACK] ||
        call->options[OPTION_TIMEOUT])
        return refuse(self, call->syntax->position, SQLSTATE_UNSUPPORTED,
                      "over a period there are TUMBLE, HOP and CUMULATE, with no option but a "
                      "zone; to merge periods that touch, GROUP BY the period");
    plan_node *node = period_windows_node(self, call->syntax, input, names);
    if (!node)
        return NULL;
    period_windows *settings = node->special.settings;
    window_spec *window = &settings->window;
    window->shape = call->form->shape;
    const field time = {.name = settings->period_name, .type = node->special.added.fields->type};
    if (!bind_time_lengths(self, call, window) || !check_lengths(self, call, window) ||
        !bind_options(self, call, &time, window))
        return NULL;
    name_window(self, node, window, names);
    return node;
}

plan_node *bind_window(planner *self, const ast_from *call, scope *names)
{
    window_call written = {.syntax = call, .form = find_form(call)};
    if (!read_arguments(self, &written))
        return NULL;
    plan_node shape = {.kind = PLAN_WINDOW,
                       .input = bind_from(self, call->source, names),
                       .position = call->position,
                       .window = {.shape = written.form->shape}};
    if (shape.input && written.form->lengths && is_period(names, call->args.items[0]))
        return bind_over_period(self, &written, shape.input, names);
    if (!shape.input ||
        !(written.form->lengths ? bind_over_column : bind_over_rows)(self, &written, names, &shape))
        return NULL;
    const field *time = &shape.input->schema.fields[shape.window.time_column];
    if (!check_lengths(self, &written, &shape.window) ||
        !bind_options(self, &written, time, &shape.window))
        return NULL;
    plan_node *window = node_make(self, shape);
    name_window(self, window, &window->window, names);
    return window;
}
