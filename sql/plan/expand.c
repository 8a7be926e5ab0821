#include "sql/plan/expand.h"

#include "sql/plan/bind.h"
#include "sql/plan/nodes.h"
#include "sql/plan/special/recursion.h"

/* A query that uses a name twice, which uses another twice, doubles at each step. */
#define MAX_EXPANSIONS 1000
#define MAX_EXPANDED_BYTES (32 << 20)
#define MAX_EXPANSION_DEPTH 64

struct with_entry {
    const ast_with *query;
    naming around;   /* what its own text sees */
    recursion *loop; /* if this is what the name means within that text; else NULL */
};

void expand_declare(planner *self, ast_with_list queries)
{
    VECTOR_EACH (query, queries) {
        with_entry *entry = ARENA_NEW(self->memory, with_entry);
        *entry = (with_entry){query, self->names, NULL};
        self->names.with = entry;
    }
}

static const with_entry *find_with(const planner *self, const char *name)
{
    const with_entry *entry = self->names.with;
    while (entry && strcmp(entry->query->name.name, name) != 0)
        entry = entry->around.with;
    return entry;
}

recursion *expand_recursion(const planner *self, const ast_set *set)
{
    const with_entry *entry = self->names.with;
    while (entry && !(entry->loop && entry->query->query->set == set))
        entry = entry->around.with;
    return entry && set->kind == AST_UNION ? entry->loop : NULL;
}

const relation *expand_find(const planner *self, const char *name)
{
    if (!self->names.view)
        return self->relations ? catalog_find(self->relations, name) : NULL;
    VECTOR_EACH (then, self->names.view->inputs) {
        if ((*then)->timeline_of || strcmp((*then)->name, name) != 0)
            continue;
        /* The inputs that a stored view is planned against are not in order of their ids. */
        VECTOR_EACH (now, self->relations->relations)
            if ((*now)->id == (*then)->id)
                return *now;
    }
    return NULL;
}

bool expand_applies(const planner *self, const char *name)
{
    const relation *found = expand_find(self, name);
    return find_with(self, name) || (found && found->kind == RELATION_PLAIN_VIEW);
}

static void note_once(planner *self, relation_list *list, const relation *used)
{
    VECTOR_EACH (each, *list)
        if ((*each)->id == used->id)
            return;
    ARENA_PUSH(self->memory, *list, used);
}

void expand_note(planner *self, const relation *target)
{
    if (!self->names.view)
        note_once(self, &self->named, target);
}

static const expr *find_column(planner *self, const relation *target, const scope *names,
                               const field *then)
{
    const int at = schema_find_id(&target->schema, then->id);
    /* A column can only have been dropped if the view's result does not depend on it. */
    return at >= 0 ? names->columns.items[at].value
                   : expr_constant(then->type, VALUE_NULL, self->memory);
}

void expand_restore_names(planner *self, const relation *target, scope *names)
{
    expand_note(self, target);
    if (!self->names.view)
        return;
    VECTOR_EACH (then, self->names.view->inputs) {
        if ((*then)->id != target->id)
            continue;
        const schema *fields = &(*then)->schema;
        scope restored = scope_of(self, fields, scope_range_of((*then)->name));
        for (uint32_t i = 0; i < fields->count; i++)
            restored.columns.items[i].value = find_column(self, target, names, &fields->fields[i]);
        for (size_t i = target->schema.count; i < names->columns.count; i++) {
            names->columns.items[i].range = restored.ranges.items[0];
            ARENA_PUSH(self->memory, restored.columns, names->columns.items[i]);
        }
        names->columns = restored.columns;
        names->ranges = restored.ranges;
    }
}

static bool charge(planner *self, size_t bytes, int position)
{
    self->expanded_bytes += bytes;
    if (self->names.depth == MAX_EXPANSION_DEPTH)
        return refuse(self, position, SQLSTATE_LIMIT,
                      "WITH queries and plain views are stacked more than %d deep; keep one of "
                      "them with CREATE CTABLE or CREATE STREAM",
                      MAX_EXPANSION_DEPTH);
    if (++self->expansions > MAX_EXPANSIONS || self->expanded_bytes > MAX_EXPANDED_BYTES)
        return refuse(self, position, SQLSTATE_LIMIT,
                      "WITH queries and plain views are written out for each use, and here that "
                      "is more than %d uses or %d MiB; keep one of them with CREATE CTABLE or "
                      "CREATE STREAM",
                      MAX_EXPANSIONS, MAX_EXPANDED_BYTES >> 20);
    return true;
}

static plan_node *bind_within(planner *self, naming inner, const ast_select *query)
{
    const naming outer = self->names;
    inner.depth = outer.depth + 1;
    inner.as_retained |= outer.as_retained;
    self->names = inner;
    plan_node *node = bind_subquery(self, query, (schema){0});
    self->names = outer;
    return node;
}

plan_node *expand_view(planner *self, const relation *view)
{
    const statement *query =
        sql_parse(slice_of(view->query), VIEW_MAX_NESTING, self->memory, self->err);
    if (query && query->kind != STATEMENT_SELECT)
        return refuse(self, 1, SQLSTATE_SYNTAX, "a view's query must be a SELECT");
    return query ? bind_within(self, (naming){.view = view}, query->select) : NULL;
}

static void move_positions(plan_node *node, int position)
{
    for (; node; node = node->input) {
        node->position = position;
        move_positions(node->right, position);
    }
}

/* Whatever goes wrong in a view's text, now or in a later pass, is reported at its name. */
static plan_node *use_view(planner *self, const relation *view, int position, scope *names)
{
    if (self->view && self->view->id == view->id)
        return refuse(self, position, SQLSTATE_BAD_DEFINITION, "view \"%s\" would read itself",
                      view->name);
    if (!bind_check_rights(self, view, RIGHT_READ))
        return planner_failed_at(self, position);
    if (!charge(self, strlen(view->query), position))
        return NULL;
    const size_t sources = self->sources.count, watermarks = self->watermarks.count;
    const int volatile_position = self->volatile_position;
    plan_node *node = expand_view(self, view);
    if (!node) {
        if (!self->names.view)
            error_prepend(self->err, "in view \"%s\"", view->name);
        return planner_failed_at(self, position);
    }
    move_positions(node, position);
    for (size_t i = sources; i < self->sources.count; i++)
        self->sources.items[i].position = position;
    for (size_t i = watermarks; i < self->watermarks.count; i++)
        self->watermarks.items[i].position = position;
    if (self->volatile_position != volatile_position)
        self->volatile_position = position;
    note_once(self, &self->plain_views, view);
    *names = scope_of(self, &view->schema, view->name);
    expand_restore_names(self, view, names);
    return node;
}

static naming naming_within(planner *self, const with_entry *entry)
{
    naming inner = entry->around;
    if (!entry->query->may_recur)
        return inner;
    with_entry *itself = arena_copy(self->memory, entry, sizeof *entry);
    itself->loop = ARENA_NEW(self->memory, recursion);
    *itself->loop = (recursion){.query = entry->query, .subquery = inner.subquery};
    inner.with = itself;
    return inner;
}

static plan_node *use_with(planner *self, const with_entry *entry, int position, scope *names)
{
    const ast_with *with = entry->query;
    if (!charge(self, with->bytes, position))
        return NULL;
    plan_node *node = entry->loop ? recursion_bind_name(self, entry->loop, position)
                                  : bind_within(self, naming_within(self, entry), with->query);
    if (!node)
        return NULL;
    *names = scope_of(self, &node->schema, NULL);
    return scope_rename(self, names, with->name.name, with->columns) ? node : NULL;
}

plan_node *expand_name(planner *self, const ast_from *from, bool as_retained, scope *names)
{
    const with_entry *entry = find_with(self, from->name);
    const bool before = self->names.as_retained;
    self->names.as_retained |= as_retained;
    plan_node *node = entry ? use_with(self, entry, from->position, names)
                            : use_view(self, expand_find(self, from->name), from->position, names);
    self->names.as_retained = before;
    return node;
}
