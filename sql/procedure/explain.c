#include "sql/procedure/explain.h"

typedef struct {
    VECTOR(const routine *) routines; /* all that have been met, each once */
    buffer *out;
} explanation;

static void meet(explanation *self, const routine *other)
{
    VECTOR_EACH (each, self->routines)
        if (*each == other)
            return;
    VECTOR_PUSH(self->routines, other);
}

static void append_indented(const plan *rows, buffer *out)
{
    buffer text = {0};
    plan_explain(rows, NULL, NULL, &text);
    for (const char *line = buffer_string(&text); *line;) {
        const size_t size = strcspn(line, "\n");
        buffer_printf(out, "    %.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
    buffer_free(&text);
}

static void explain_sql(explanation *self, const routine_sql *sql, int line)
{
    if (!sql || !sql->rows || (!sql->write && sql->rows->inputs.count == 0))
        return;
    buffer_printf(self->out, "  Line %d: ", MAX(line, 1));
    if (sql->write)
        buffer_printf(self->out, "write to %s", sql->write->target->name);
    else
        buffer_append_string(self->out, "query");
    buffer_printf(self->out, "%s\n", sql->is_planned_each_time ? ", planned at each run" : "");
    append_indented(sql->rows, self->out);
    VECTOR_EACH (fired, sql->fires)
        meet(self, *fired);
}

static void explain_steps(explanation *self, step_list steps)
{
    VECTOR_EACH (each, steps) {
        const step *it = *each;
        explain_sql(self, it->sql, it->line);
        if (it->callee)
            meet(self, it->callee);
        explain_steps(self, it->body);
        VECTOR_EACH (choice, it->branches) {
            explain_sql(self, choice->condition, it->line);
            explain_steps(self, choice->body);
        }
        VECTOR_EACH (catcher, it->handlers)
            explain_steps(self, catcher->body);
    }
}

void routine_explain(const routine *self, buffer *out)
{
    explanation made = {.out = out};
    meet(&made, self);
    for (size_t at = 0; at < made.routines.count; at++) {
        const relation *definition = made.routines.items[at]->definition;
        if (definition)
            buffer_printf(out, "%s %s\n",
                          definition->kind == RELATION_TRIGGER ? "Trigger" : "Procedure",
                          definition->name);
        explain_steps(&made, made.routines.items[at]->body);
    }
    VECTOR_FREE(made.routines);
}
