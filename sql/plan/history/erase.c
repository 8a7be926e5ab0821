#include "sql/plan/history/erase.h"

#include "sql/plan/bind.h"

static void select_key(planner *self, ast_select *select, ast_expr key)
{
    key.position = select->position;
    key.height = 1;
    key.weight = 1;
    ARENA_PUSH(self->memory, select->targets,
               (ast_target){.value = arena_copy(self->memory, &key, sizeof key)});
}

plan_node *bind_erase(planner *self, const ast_write *erase, const relation *target)
{
    const int position = erase->target.position;
    if (relation_is_system(target))
        return refuse(self, position, SQLSTATE_READ_ONLY,
                      "\"%s\" is a system relation, and is read-only", target->name);
    if (target->kind != RELATION_CTABLE)
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a %s, and ERASE takes keys from a CTable%s", target->name,
                      relation_kind_name(target->kind),
                      target->kind == RELATION_STREAM ? "; its events go with its retention" : "");
    VECTOR_EACH (each, erase->with)
        if (strcmp(each->name.name, target->name) == 0)
            return refuse(self, each->name.position, SQLSTATE_UNSUPPORTED,
                          "a WITH query cannot have the name of the table that is erased from");

    const ast_times times = {.kind = target->options.history ? AST_TIMES_ALL : AST_TIMES_NOW,
                             .position = position};
    ast_from *from = ARENA_NEW(self->memory, ast_from);
    *from = (ast_from){.kind = FROM_RELATION,
                       .position = position,
                       .name = erase->target.name,
                       .system_time = times,
                       .valid_time = times,
                       .alias = erase->alias};
    ast_select *select = ARENA_NEW(self->memory, ast_select);
    *select =
        (ast_select){.position = position, .distinct = true, .from = from, .where = erase->where};
    for (uint32_t i = 0; i < target->key.count; i++) {
        const field *key =
            &target->schema.fields[schema_find_id(&target->schema, target->key.ids[i])];
        select_key(self, select, (ast_expr){.kind = AST_COLUMN, .text = key->name});
    }
    if (target->key.count == 0)
        select_key(self, select, (ast_expr){.kind = AST_BOOLEAN, .text = "true"});
    return bind_subquery(self, select, (schema){0});
}
