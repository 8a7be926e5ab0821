#include "sql/plan/session_functions.h"

#include "base/version.h"

#define MAX_ARGUMENTS 3

typedef struct {
    planner *planning;
    const ast_expr *call;
    session_facts *facts;
    const char *texts[MAX_ARGUMENTS]; /* NULL for NULL */
    bool flag;                        /* the boolean argument */
} question;

static const expr *text_constant(const question *self, type_id type, const char *text)
{
    arena *memory = self->planning->memory;
    return expr_constant(
        TYPE(type),
        text ? (value){.as_string = string_copy(text, strlen(text), memory)} : VALUE_NULL, memory);
}

static const expr *answer_version(const question *self)
{
    return text_constant(self, TYPE_TEXT, "PostgreSQL " SERVER_VERSION " (Weir " WEIR_VERSION ")");
}

static const expr *answer_user(const question *self)
{
    return text_constant(self, TYPE_NAME, self->facts->user);
}

static const expr *answer_database(const question *self)
{
    return text_constant(self, TYPE_NAME, self->facts->database);
}

static const expr *answer_process(const question *self)
{
    return expr_constant(TYPE(TYPE_INTEGER), (value){.as_int = self->facts->process_id},
                         self->planning->memory);
}

static const expr *answer_setting(const question *self)
{
    const char *name = self->texts[0];
    const char *found = name ? self->facts->read(self->facts, name, self->planning->err) : NULL;
    return found || !name || self->flag ? text_constant(self, TYPE_TEXT, found) : NULL;
}

static const expr *answer_change(const question *self)
{
    planner *planning = self->planning;
    setting_change change = {self->call, self->texts[0], self->texts[1], self->flag};
    const char *result = NULL;
    if (!planning->given.inferred) {
        if (!change.name)
            return refuse(planning, 0, SQLSTATE_NULL_NOT_ALLOWED,
                          "set_config() needs the name of a setting");
        result = self->facts->check(change.name, change.value, planning->memory, planning->err);
        if (!result)
            return NULL;
    }
    ARENA_PUSH(planning->memory, self->facts->changes, change);
    return text_constant(self, TYPE_TEXT, result);
}

static const struct {
    const char *name;
    const expr *(*answer)(const question *self);
    uint32_t least, most; /* arguments */
    type_id types[MAX_ARGUMENTS];
} functions[] = {
    {"version", .answer = answer_version},
    {"current_user", .answer = answer_user},
    {"current_database", .answer = answer_database},
    {"pg_backend_pid", .answer = answer_process},
    {"current_setting", answer_setting, 1, 2, {TYPE_TEXT, TYPE_BOOLEAN}},
    {"set_config", answer_change, 3, 3, {TYPE_TEXT, TYPE_TEXT, TYPE_BOOLEAN}},
};

static size_t find(const char *name)
{
    size_t at = 0;
    while (at < COUNT_OF(functions) && strcmp(name, functions[at].name) != 0)
        at++;
    return at;
}

bool session_function_is_known(const char *name)
{
    return find(name) < COUNT_OF(functions);
}

const char *session_function_of_word(const char *word)
{
    static const char *const users[] = {"current_user", "session_user", "current_role", "user"};
    for (size_t at = 0; at < COUNT_OF(users); at++)
        if (strcmp(word, users[at]) == 0)
            return "current_user";
    return strcmp(word, "current_catalog") == 0 ? "current_database" : NULL;
}

session_facts *planner_consult_session(planner *self, const char *asker, int position)
{
    if (!self->given.session)
        return refuse(self, position, SQLSTATE_UNSUPPORTED,
                      "%s depends on the session, and this outlives it; write the value out",
                      asker);
    self->given.session->were_consulted = true;
    return self->given.session;
}

static bool bind_argument(question *self, uint32_t at, type_id type)
{
    planner *planning = self->planning;
    value given;
    if (!bind_constant(planning, self->call->text, self->call->args.items[at], TYPE(type),
                       &given)) {
        if (error_is(planning->err, SQLSTATE_NO_COLUMN))
            return refuse(planning, self->call->args.items[at]->position, SQLSTATE_UNSUPPORTED,
                          "%s() cannot read a column; give it a constant, or a parameter",
                          self->call->text);
        return false;
    }
    if (!given.is_null && type == TYPE_BOOLEAN) {
        self->flag = given.as_bool;
    } else if (!given.is_null) {
        const slice text = string_slice(&given.as_string);
        self->texts[at] = arena_strndup(planning->memory, text.data, text.size);
    }
    return true;
}

const expr *session_function_bind(planner *self, const ast_expr *call)
{
    const size_t known = find(call->text);
    question asked = {.planning = self, .call = call};
    if (call->args.count < functions[known].least || call->args.count > functions[known].most)
        return refuse(self, call->position, SQLSTATE_NO_FUNCTION,
                      "function %s() does not take %zu arguments", call->text, call->args.count);
    for (uint32_t at = 0; at < call->args.count; at++)
        if (!bind_argument(&asked, at, functions[known].types[at]))
            return NULL;
    /* A stand-in for a parameter names no setting. */
    asked.flag |= self->given.inferred != NULL;
    if (functions[known].answer != answer_version &&
        !(asked.facts = planner_consult_session(self, call->text, call->position)))
        return NULL;
    return functions[known].answer(&asked);
}
