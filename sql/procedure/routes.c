/* Which shard a routine runs in: that of the first shard key which its arguments, or its event,
 * give.
 */
#include "base/sharding.h"
#include "sql/plan/terms.h"
#include "sql/procedure/compiler.h"
#include "sql/procedure/confine.h"

static bool is_given(const routine *self, uint32_t number)
{
    if (self->source)
        return number >= self->first_event_variable && number < self->end_of_event_variables;
    return number < self->parameter_count &&
           self->syntax->parameters.items[number].passing != PASSED_OUT;
}

/* A copy that reads variable i as column i; NULL if it reads one that the routine sets itself. */
static const expr *over_columns(const routine *self, const expr *item)
{
    if (item->kind == EXPR_PARAMETER)
        return is_given(self, item->index) ? expr_column(item->index, item->type, self->memory)
                                           : NULL;
    if (item->kind == EXPR_SLOT || item->kind == EXPR_COLUMN || expr_is_volatile(item))
        return NULL;
    if (item->arg_count == 0)
        return item;
    expr *copy = arena_copy(self->memory, item, sizeof *item);
    copy->args = ARENA_ARRAY(self->memory, const expr *, item->arg_count);
    for (uint32_t at = 0; at < item->arg_count; at++)
        if (!(copy->args[at] = over_columns(self, item->args[at])))
            return NULL;
    return copy;
}

static void offer(routine *self, expr_list key)
{
    if (self->route.count > 0)
        return;
    expr_list route = {0};
    VECTOR_EACH (part, key) {
        const expr *converted = over_columns(self, *part);
        if (!converted)
            return;
        ARENA_PUSH(self->memory, route, converted);
    }
    self->route = route;
}

void route_by_sql(compiler *self, const routine_sql *sql)
{
    VECTOR_EACH (guard, sql->guards)
        offer(self->made, guard->key);
    offer(self->made, confine_inserted_key(sql, self->memory));
}

void route_by_call(compiler *self, const step *call)
{
    expr_list key = {0};
    VECTOR_EACH (part, call->callee->route)
        ARENA_PUSH(self->memory, key,
                   call->sql ? expr_substitute(*part, call->sql->values.items, self->memory)
                             : *part);
    offer(self->made, key);
}

static bool is_by_source_key(const routine *self)
{
    const column_list key = self->source->sharding.key;
    const uint32_t first_field = self->first_event_variable + 1;
    for (size_t at = 0; self->route.count == key.count && at < key.count; at++) {
        const int number = term_column(self->route.items[at]);
        if (number < (int)first_field ||
            self->event_fields.fields[((uint32_t)number - first_field) % self->event_fields.count]
                    .id != key.ids[at])
            return false;
    }
    return self->route.count == key.count;
}

bool route_check_trigger(compiler *self)
{
    const routine *made = self->made;
    const relation *source = made->source, *table = routine_shard(made);
    if (!table)
        return true;
    const bool is_alike = relation_is_sharded(source) && relations_are_sharded_alike(source, table);
    if (is_alike && (made->route.count == 0 || is_by_source_key(made)))
        return true;
    return compiler_fail(self, made->syntax->source.position, SQLSTATE_UNSUPPORTED,
                         "a trigger runs in the shard of its event, and %s; put the trigger on a "
                         "stream view of \"%s\" WITH (shards = %u, shard_by = '...') by the "
                         "columns that find the rows",
                         is_alike ? "this one finds its rows by other than that shard's key"
                                  : arena_printf(self->memory, "\"%s\" is not sharded as \"%s\" is",
                                                 source->name, table->name),
                         source->name, table->sharding.count);
}

const relation *routine_shard(const routine *self)
{
    return self->uses.count > 0 && relation_is_shard(self->uses.items[0].subject)
               ? self->uses.items[0].subject
               : NULL;
}

bool routine_find_shard(const routine *call, arena *memory, uint32_t *number, error *err)
{
    const relation *table = routine_shard(call);
    if (call->route.count == 0)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "this runs in one shard of \"%s\", and nothing tells which: a statement "
                         "must equate the shard key with a constant or a parameter, whose argument "
                         "is not random and reads no table",
                         table->name);
    column *key = ARENA_ARRAY(memory, column, call->route.count);
    evaluation context = {.memory = memory};
    for (size_t at = 0; at < call->route.count; at++)
        key[at] = expr_evaluate(call->route.items[at], &batch_of_nothing, &context);
    /* Any shard will do to report the failure. */
    *number = context.failures.count ? 0
                                     : *shards_of_keys(key, (uint32_t)call->route.count, 1,
                                                       table->sharding.count, memory);
    return true;
}
