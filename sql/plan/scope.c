#include "sql/plan/scope.h"

#include "base/suggest.h"
#include "sql/plan/history/versions.h"
#include "sql/plan/terms.h"

const scope scope_empty;

const char *scope_range_of(const char *relation_name)
{
    static const char system_prefix[] = "weir.";
    size_t size = sizeof system_prefix - 1;
    return strncmp(relation_name, system_prefix, size) == 0 ? relation_name + size : relation_name;
}

scope scope_of(planner *self, const schema *fields, const char *range)
{
    scope names = {.items = 1};
    if (range)
        ARENA_PUSH(self->memory, names.ranges, range);
    for (uint32_t i = 0; i < fields->count; i++) {
        const field *each = &fields->fields[i];
        scope_column made = {
            .range = range,
            .name = each->name,
            .value = expr_column(i, each->type, self->memory),
            .hidden = each->id == COLUMN_ID_PRODUCER || each->id == COLUMN_ID_ARRIVED,
        };
        ARENA_PUSH(self->memory, names.columns, made);
    }
    return names;
}

scope scope_shift(planner *self, const scope *names, uint32_t by)
{
    scope shifted = {.ranges = names->ranges, .items = names->items};
    VECTOR_EACH (each, names->columns) {
        scope_column moved = *each;
        moved.value = term_shift(self, each->value, by);
        ARENA_PUSH(self->memory, shifted.columns, moved);
    }
    VECTOR_EACH (each, names->dependencies) {
        dependency moved = {.first = each->first + by, .count = each->count};
        VECTOR_EACH (key, each->keys)
            ARENA_PUSH(self->memory, moved.keys, *key + by);
        ARENA_PUSH(self->memory, shifted.dependencies, moved);
    }
    return shifted;
}

static bool same_range(const char *range, const char *typed)
{
    return range && (strcmp(range, typed) == 0 || strcmp(range, scope_range_of(typed)) == 0);
}

static bool has_range(const scope *names, const char *typed)
{
    VECTOR_EACH (range, names->ranges)
        if (same_range(*range, typed))
            return true;
    return false;
}

bool scope_add(planner *self, scope *names, const scope *more, int position)
{
    VECTOR_EACH (range, more->ranges) {
        if (has_range(names, *range))
            return refuse(self, position, SQLSTATE_DUPLICATE_ALIAS,
                          "table name \"%s\" is given more than once; give one an alias", *range);
        ARENA_PUSH(self->memory, names->ranges, *range);
    }
    VECTOR_EACH (each, more->columns)
        ARENA_PUSH(self->memory, names->columns, *each);
    VECTOR_EACH (each, more->dependencies)
        ARENA_PUSH(self->memory, names->dependencies, *each);
    names->items += more->items;
    return true;
}

bool scope_rename(planner *self, scope *names, const char *alias, identifier_list columns)
{
    if (!alias)
        return true;
    scope renamed = {.dependencies = names->dependencies, .items = names->items};
    ARENA_PUSH(self->memory, renamed.ranges, alias);
    size_t shown = 0;
    VECTOR_EACH (each, names->columns) {
        if (each->merged)
            continue;
        scope_column made = *each;
        made.range = alias;
        if (!made.hidden && shown++ < columns.count)
            made.name = columns.items[shown - 1].name;
        ARENA_PUSH(self->memory, renamed.columns, made);
    }
    if (columns.count > shown)
        return refuse(self, columns.items[shown].position, SQLSTATE_BAD_COLUMN_REFERENCE,
                      "\"%s\" has %zu columns, but %zu names are given", alias, shown,
                      columns.count);
    *names = renamed;
    return true;
}

static bool is_visible(const scope_column *candidate, const char *range)
{
    return range ? same_range(candidate->range, range) : !candidate->merged;
}

bool scope_star_gives(const scope_column *candidate, const char *range)
{
    return !candidate->hidden && is_visible(candidate, range);
}

bool scope_has(const scope *names, const char *name)
{
    VECTOR_EACH (each, names->columns)
        if (is_visible(each, NULL) && strcmp(each->name, name) == 0)
            return true;
    return false;
}

bool scope_claims(const scope *names, const char *range, const char *name)
{
    return range ? has_range(names, range) : scope_has(names, name);
}

bool scope_check_range(planner *self, const scope *names, const char *range, int position)
{
    if (!range || has_range(names, range))
        return true;
    suggestion near = {.typed = range};
    VECTOR_EACH (each, names->ranges)
        suggestion_offer(&near, *each);
    if (!near.best && names->ranges.count == 1)
        near.best = names->ranges.items[0];
    return refuse(self, position, SQLSTATE_NO_RELATION,
                  "missing FROM-clause entry for table \"%s\"%s", range,
                  planner_hint(self, near.best));
}

scope_column *scope_resolve(planner *self, const scope *names, const char *range, const char *name,
                            int position)
{
    if (!scope_check_range(self, names, range, position))
        return NULL;
    scope_column *found = NULL;
    VECTOR_EACH (each, names->columns) {
        if (strcmp(each->name, name) != 0 || !is_visible(each, range))
            continue;
        if (found && found->range && each->range && strcmp(found->range, each->range) != 0)
            return refuse(self, position, SQLSTATE_AMBIGUOUS_COLUMN,
                          "column reference \"%s\" is ambiguous; write %s.%s or %s.%s", name,
                          found->range, name, each->range, name);
        if (found)
            return refuse(self, position, SQLSTATE_AMBIGUOUS_COLUMN,
                          "column reference \"%s\" is ambiguous", name);
        found = each;
    }
    if (found && found->asleep)
        versions_wake(self, found->asleep);
    if (found)
        return found;
    suggestion near = {.typed = name};
    VECTOR_EACH (each, names->columns)
        if (is_visible(each, range))
            suggestion_offer(&near, each->name);
    return refuse(self, position, SQLSTATE_NO_COLUMN, "column \"%s%s%s\" does not exist%s",
                  range ? range : "", range ? "." : "", name, planner_hint(self, near.best));
}
