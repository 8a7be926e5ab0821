/* Chooses among overloads and finds common types, by the rules in the "Type Conversion" chapter of
 * PostgreSQL's manual. */
#include "base/suggest.h"
#include "sql/expr/function.h"

#define MAX_OVERLOADS 32

static const function *const families[] = {
    comparison_functions,      integer_functions,      float_functions,
    numeric_functions,         predicate_functions,    numeric_math_functions,
    time_arithmetic_functions, time_field_functions,   time_making_functions,
    time_format_functions,     text_functions,         like_functions,
    regex_functions,           jsonb_read_functions,   jsonb_write_functions,
    text_coding_functions,     text_editing_functions, number_theory_functions,
    number_format_functions,   time_reading_functions, geography_functions,
    time_overlap_functions,    array_functions,        quantifier_functions,
    random_functions,
};

typedef enum {
    CATEGORY_NONE,
    CATEGORY_BOOLEAN,
    CATEGORY_NUMBER,
    CATEGORY_STRING,
    CATEGORY_DATETIME,
    CATEGORY_TIMESPAN,
    CATEGORY_OTHER,
    CATEGORY_ARRAY,
} category;

static const struct {
    category category;
    bool preferred;
} traits[ANY_ELEMENT + 1] = {
    [BOOL] = {CATEGORY_BOOLEAN, true},         [INT2] = {CATEGORY_NUMBER, false},
    [INT4] = {CATEGORY_NUMBER, false},         [INT8] = {CATEGORY_NUMBER, false},
    [FLOAT4] = {CATEGORY_NUMBER, false},       [FLOAT8] = {CATEGORY_NUMBER, true},
    [NUMERIC] = {CATEGORY_NUMBER, false},      [TEXT] = {CATEGORY_STRING, true},
    [TYPE_VARCHAR] = {CATEGORY_STRING, false}, [BYTEA] = {CATEGORY_OTHER, false},
    [TYPE_UUID] = {CATEGORY_OTHER, false},     [DATE] = {CATEGORY_DATETIME, false},
    [TIME] = {CATEGORY_DATETIME, false},       [TIMESTAMP] = {CATEGORY_DATETIME, false},
    [TIMESTAMPTZ] = {CATEGORY_DATETIME, true}, [INTERVAL] = {CATEGORY_TIMESPAN, true},
    [TYPE_JSONB] = {CATEGORY_OTHER, false},    [TYPE_OID] = {CATEGORY_NUMBER, false},
    [TYPE_NAME] = {CATEGORY_STRING, false},    [TYPE_CHAR] = {CATEGORY_STRING, false},
    [TYPE_BPCHAR] = {CATEGORY_STRING, false},
};

static category category_of(type_id id)
{
    if (type_is_array(id))
        return CATEGORY_ARRAY;
    return traits[type_is_object_reference(id) ? TYPE_OID : id].category;
}

/* The parameter that an argument of this type matches exactly. */
static type_id exact_parameter(type_id argument)
{
    return type_is_array(argument) ? ANY_ARRAY : argument;
}

typedef struct {
    const expr *const *args;
    uint32_t arg_count;
    const function *candidates[MAX_OVERLOADS];
    uint32_t count;
} contest;

bool function_is_operator(const char *name)
{
    return name[0] && strchr("+-*/<>=~!@#%^&|?", name[0]);
}

void functions_visit(void (*visit)(void *context, const function *each), void *context)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const function *row = families[i]; row->name; row++)
            if (!function_is_operator(row->name) && !strchr(row->name, ' '))
                visit(context, row);
}

static uint32_t parameter_count(const function *self)
{
    uint32_t count = 0;
    while (count < MAX_PARAMETERS && self->parameters[count] != TYPE_UNKNOWN)
        count++;
    return count;
}

static type_id parameter_at(const function *self, uint32_t index)
{
    return self->parameters[self->variadic ? MIN(index, parameter_count(self) - 1) : index];
}

static bool takes_count(const function *self, uint32_t count)
{
    uint32_t declared = parameter_count(self);
    return count + self->optional >= declared && (count <= declared || self->variadic);
}

static bool accepts(type_id parameter, type_id argument)
{
    if (parameter == ANY_ARRAY)
        return type_is_array(argument) || argument == TYPE_UNKNOWN;
    if (parameter == ANY_ELEMENT)
        return !type_is_array(argument);
    return parameter == ANY || cast_is_implicit(argument, parameter);
}

static contest find_named(const char *name, const expr *const *args, uint32_t count)
{
    contest self = {.args = args, .arg_count = count};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const function *row = families[i]; row->name; row++)
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0) {
                ASSERT(self.count < MAX_OVERLOADS);
                self.candidates[self.count++] = row;
            }
    return self;
}

/* Keeps the candidates that score highest, and none that scores below zero. */
static void keep_best(contest *self, int (*score)(const contest *, const function *))
{
    int scores[MAX_OVERLOADS], best = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        scores[i] = score(self, self->candidates[i]);
        best = MAX(best, scores[i]);
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->count; i++)
        if (scores[i] == best)
            self->candidates[kept++] = self->candidates[i];
    self->count = kept;
}

static int score_callable(const contest *self, const function *candidate)
{
    if (!takes_count(candidate, self->arg_count))
        return -1;
    bool wants_array = false, has_array = false;
    for (uint32_t i = 0; i < self->arg_count; i++) {
        type_id parameter = parameter_at(candidate, i), argument = self->args[i]->type.id;
        if (!accepts(parameter, argument))
            return -1;
        wants_array |= parameter == ANY_ARRAY;
        has_array |= type_is_array(argument);
    }
    /* Literals alone do not make an operator one of arrays, and an array is not joined as text. */
    if (function_is_operator(candidate->name) && wants_array)
        return has_array ? 0 : -1;
    return has_array && strcmp(candidate->name, "||") == 0 ? -1 : 0;
}

/* Beside a typed operand, a literal is first tried as that type. */
static int score_same_operands(const contest *self, const function *candidate)
{
    if (self->arg_count != 2 || !function_is_operator(candidate->name))
        return 0;
    type_id left = exact_parameter(self->args[0]->type.id);
    type_id right = exact_parameter(self->args[1]->type.id);
    return candidate->parameters[0] == (left == TYPE_UNKNOWN ? right : left) &&
           candidate->parameters[1] == (right == TYPE_UNKNOWN ? left : right);
}

static int score_exact(const contest *self, const function *candidate)
{
    int score = 0;
    for (uint32_t i = 0; i < self->arg_count; i++)
        score += parameter_at(candidate, i) == exact_parameter(self->args[i]->type.id);
    return score;
}

static int score_preferred(const contest *self, const function *candidate)
{
    int score = 0;
    for (uint32_t i = 0; i < self->arg_count; i++) {
        type_id parameter = parameter_at(candidate, i), argument = self->args[i]->type.id;
        score += parameter == argument || (traits[parameter].preferred &&
                                           traits[parameter].category == traits[argument].category);
    }
    return score;
}

/* A literal is a string if any candidate takes one there; otherwise all must agree. */
static category literal_category(const contest *self, uint32_t index, bool *has_preferred)
{
    category chosen = traits[parameter_at(self->candidates[0], index)].category;
    for (uint32_t i = 1; i < self->count && chosen != CATEGORY_STRING; i++) {
        category other = traits[parameter_at(self->candidates[i], index)].category;
        if (other != chosen)
            chosen = other == CATEGORY_STRING ? other : CATEGORY_NONE;
    }
    *has_preferred = false;
    for (uint32_t i = 0; i < self->count; i++) {
        type_id parameter = parameter_at(self->candidates[i], index);
        *has_preferred |= traits[parameter].category == chosen && traits[parameter].preferred;
    }
    return chosen;
}

static int score_literal_categories(const contest *self, const function *candidate)
{
    for (uint32_t i = 0; i < self->arg_count; i++) {
        if (self->args[i]->type.id != TYPE_UNKNOWN)
            continue;
        bool has_preferred;
        category wanted = literal_category(self, i, &has_preferred);
        type_id parameter = parameter_at(candidate, i);
        if (wanted == CATEGORY_NONE || traits[parameter].category != wanted ||
            (has_preferred && !traits[parameter].preferred))
            return 0;
    }
    return 1;
}

/* Last, if all typed arguments agree, the literals are taken to be of that type too. */
static int score_literals_as_typed(const contest *self, const function *candidate)
{
    type_id typed = TYPE_UNKNOWN;
    for (uint32_t i = 0; i < self->arg_count; i++) {
        type_id argument = self->args[i]->type.id;
        if (typed == TYPE_UNKNOWN)
            typed = argument;
        else if (argument != TYPE_UNKNOWN && argument != typed)
            return 0;
    }
    for (uint32_t i = 0; i < self->arg_count; i++)
        if (!accepts(parameter_at(candidate, i), typed))
            return 0;
    return 1;
}

static void describe_call(const char *name, const contest *self, buffer *out)
{
    if (function_is_operator(name) && self->arg_count > 0) {
        if (self->arg_count > 1)
            buffer_printf(out, "%s ", type_table[self->args[0]->type.id].name);
        buffer_printf(out, "%s %s", name,
                      type_table[self->args[self->arg_count - 1]->type.id].name);
        return;
    }
    buffer_printf(out, "%s(", name);
    for (uint32_t i = 0; i < self->arg_count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", type_table[self->args[i]->type.id].name);
    buffer_append_char(out, ')');
}

static const char *parameter_name(type_id parameter)
{
    static const char *const pseudo_types[] = {"any", "anyarray", "anyelement"};
    return parameter >= ANY ? pseudo_types[parameter - ANY] : type_table[parameter].name;
}

static void describe_signature(const function *self, buffer *out)
{
    uint32_t count = parameter_count(self);
    buffer_append_char(out, '(');
    for (uint32_t i = 0; i < count; i++) {
        bool optional = i + self->optional >= count;
        buffer_printf(out, "%s%s%s%s", i ? ", " : "", optional ? "[" : "",
                      parameter_name(self->parameters[i]), optional ? "]" : "");
    }
    buffer_append_string(out, self->variadic ? ", ...)" : ")");
}

static void describe_remedy(const char *name, const contest *named, buffer *out)
{
    for (uint32_t i = 0; i < named->count; i++) {
        buffer_append_string(out, i ? " or " : "; it takes ");
        describe_signature(named->candidates[i], out);
    }
    if (named->count > 0)
        return;
    suggestion near = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const function *row = families[i]; row->name; row++)
            if (!function_is_operator(row->name) && !strchr(row->name, ' '))
                suggestion_offer(&near, row->name);
    if (near.best)
        buffer_printf(out, "; did you mean %s?", near.best);
}

static void explain_failure(const char *name, const contest *named, bool ambiguous, error *err)
{
    buffer text = {0};
    describe_call(name, named, &text);
    if (function_is_operator(name)) {
        error_fill(err, ambiguous ? SQLSTATE_AMBIGUOUS_FUNCTION : SQLSTATE_NO_FUNCTION,
                   "operator %s: %s%s", ambiguous ? "is not unique" : "does not exist",
                   buffer_string(&text), named->count ? "; add an explicit cast" : "");
    } else {
        buffer_append_string(&text, ambiguous ? " is not unique" : " does not exist");
        describe_remedy(name, named, &text);
        error_fill(err, ambiguous ? SQLSTATE_AMBIGUOUS_FUNCTION : SQLSTATE_NO_FUNCTION,
                   "function %s", buffer_string(&text));
    }
    buffer_free(&text);
}

static const function *choose(const char *name, contest named, error *err)
{
    static int (*const rounds[])(const contest *, const function *) = {
        score_same_operands,     score_exact, score_preferred, score_literal_categories,
        score_literals_as_typed,
    };
    contest left = named;
    keep_best(&left, score_callable);
    for (size_t i = 0; i < COUNT_OF(rounds) && left.count > 1; i++)
        keep_best(&left, rounds[i]);
    if (left.count == 1)
        return left.candidates[0];
    explain_failure(name, &named, left.count > 1, err);
    return NULL;
}

const function *function_resolve(const char *name, const expr *const *args, uint32_t count,
                                 error *err)
{
    return choose(name, find_named(name, args, count), err);
}

const function *function_choose(const function *overloads, uint32_t overload_count,
                                const expr *const *args, uint32_t count, error *err)
{
    contest named = {.args = args, .arg_count = count, .count = overload_count};
    for (uint32_t i = 0; i < overload_count; i++)
        named.candidates[i] = &overloads[i];
    return choose(overloads->name, named, err);
}

bool function_element(const function *self, const expr *const *args, uint32_t count,
                      type_id *element, error *err)
{
    expr elements[MAX_PARAMETERS];
    const expr *members[MAX_PARAMETERS];
    uint32_t found = 0;
    for (uint32_t i = 0; i < MIN(count, MAX_PARAMETERS); i++) {
        type_id parameter = parameter_at(self, i), argument = args[i]->type.id;
        if (parameter != ANY_ARRAY && parameter != ANY_ELEMENT)
            continue;
        elements[found].type = TYPE(parameter == ANY_ARRAY ? type_element(argument) : argument);
        members[found] = &elements[found];
        found++;
    }
    sql_type common = TYPE(TYPE_UNKNOWN);
    if (found > 0 && !expr_common_type(members, found, "array element", &common, err))
        return false;
    *element = common.id;
    return true;
}

static type_id with_element(type_id declared, type_id element)
{
    if (declared == ANY_ARRAY)
        return type_array_of(element);
    return declared == ANY_ELEMENT ? element : declared;
}

const expr *expr_call(const char *name, const expr *const *args, uint32_t count, arena *memory,
                      error *err)
{
    const function *callee = function_resolve(name, args, count, err);
    if (!callee)
        return NULL;
    if (callee->bind)
        return callee->bind(callee, args, count, memory, err);
    type_id element;
    if (!function_element(callee, args, count, &element, err))
        return NULL;
    const expr **typed = ARENA_ARRAY(memory, const expr *, count);
    for (uint32_t i = 0; i < count; i++) {
        type_id parameter = with_element(parameter_at(callee, i), element);
        if (parameter == ANY)
            parameter = args[i]->type.id == TYPE_UNKNOWN ? TEXT : args[i]->type.id;
        typed[i] = expr_cast(args[i], TYPE(parameter), CAST_IMPLICIT, memory, err);
        if (!typed[i])
            return NULL;
    }
    return expr_apply(callee, TYPE(with_element(callee->result, element)), typed, count, memory,
                      err);
}

bool expr_common_type(const expr *const *members, uint32_t count, const char *construct,
                      sql_type *type, error *err)
{
    type_id common = TYPE_UNKNOWN;
    bool all_alike = true;
    for (uint32_t i = 0; i < count; i++) {
        type_id next = members[i]->type.id;
        all_alike &= type_equal(members[i]->type, members[0]->type);
        if (next == TYPE_UNKNOWN || next == common)
            continue;
        if (common != TYPE_UNKNOWN && category_of(next) != category_of(common))
            return error_set(err, SQLSTATE_TYPE_MISMATCH, "%s types %s and %s cannot be matched",
                             construct, type_table[common].name, type_table[next].name);
        if (common == TYPE_UNKNOWN ||
            (!traits[common].preferred && cast_is_implicit(common, next) &&
             !cast_is_implicit(next, common)))
            common = next;
    }
    if (common == TYPE_UNKNOWN) {
        *type = TYPE(TEXT);
        return true;
    }
    for (uint32_t i = 0; i < count; i++)
        if (!cast_is_implicit(members[i]->type.id, common))
            return error_set(err, SQLSTATE_CANNOT_CAST, "%s could not convert type %s to %s",
                             construct, type_table[members[i]->type.id].name,
                             type_table[common].name);
    *type = all_alike ? members[0]->type : TYPE(common);
    return true;
}
