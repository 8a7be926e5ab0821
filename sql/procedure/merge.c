/* A trigger's MERGE, written out as the PL/pgSQL that it stands for:
 *
 *     FOR choice, key... IN SELECT CASE WHEN ... THEN 1 ... END, key... FROM target WHERE on LOOP
 *         IF choice = 1 THEN UPDATE target SET ... WHERE key... ELSIF ... END IF;
 *     END LOOP;
 *     IF found THEN NULL; ELSIF ... THEN INSERT INTO target ... END IF;
 */
#include "sql/plan/scope.h"
#include "sql/procedure/compiler.h"

#define CHOICE_VARIABLE "choice"

typedef struct {
    compiler *compiling;
    arena *memory;
    const ast_merge *merge;
    const relation *target;
    const char *range;
    int position;
} rewriting;

static ast_expr *node(const rewriting *self, ast_expr_kind kind, const char *qualifier,
                      const char *text)
{
    ast_expr *made = ARENA_NEW(self->memory, ast_expr);
    *made =
        (ast_expr){.kind = kind, .position = self->position, .qualifier = qualifier, .text = text};
    return made;
}

static ast_expr *equality(const rewriting *self, ast_expr *left, ast_expr *right)
{
    ast_expr *made = node(self, AST_OPERATOR, NULL, "=");
    ARENA_PUSH(self->memory, made->args, left);
    ARENA_PUSH(self->memory, made->args, right);
    return made;
}

static ast_expr *number_of(const rewriting *self, const ast_merge_clause *clause)
{
    return node(self, AST_NUMBER, NULL,
                arena_printf(self->memory, "%td", clause - self->merge->clauses.items));
}

static ast_step *add_step(const rewriting *self, ast_step_list *list, ast_step_kind kind)
{
    ast_step *made = ARENA_NEW(self->memory, ast_step);
    *made = (ast_step){.kind = kind, .position = self->position};
    ARENA_PUSH(self->memory, *list, made);
    return made;
}

static void add_branch(const rewriting *self, ast_step *test, ast_expr *condition,
                       const ast_merge_clause *clause, ast_expr *where)
{
    static const statement_kind kinds[] = {[MERGE_INSERT] = STATEMENT_INSERT,
                                           [MERGE_UPDATE] = STATEMENT_UPDATE,
                                           [MERGE_DELETE] = STATEMENT_DELETE};
    ast_branch made = {.condition = condition};
    if (clause && clause->action != MERGE_NOTHING) {
        ast_write *write = arena_copy(self->memory, &clause->write, sizeof *write);
        write->target = self->merge->target;
        write->alias = self->merge->target_alias;
        write->where = where;
        statement *sql = add_step(self, &made.body, AST_STEP_SQL)->sql =
            ARENA_NEW(self->memory, statement);
        *sql = (statement){kinds[clause->action], .write = write};
    }
    ARENA_PUSH(self->memory, test->branches, made);
}

/* Selects the value into a variable of the loop, and returns the variable. */
static ast_expr *select_into(const rewriting *self, ast_step *loop, ast_expr *item,
                             const char *name, sql_type type)
{
    declare_variable(self->compiling, HIDDEN_LABEL, name, type);
    ARENA_PUSH(self->memory, loop->sql->select->targets, (ast_target){.value = item});
    ARENA_PUSH(self->memory, loop->into.variables,
               (ast_variable){HIDDEN_LABEL, {name, self->position}, 0});
    return node(self, AST_COLUMN, HIDDEN_LABEL, name);
}

static ast_expr *select_key(const rewriting *self, ast_step *loop)
{
    const relation *target = self->target;
    ast_expr *same = node(self, AST_AND, NULL, NULL);
    for (uint32_t at = 0; at < target->key.count; at++) {
        const field *part =
            &target->schema.fields[schema_find_id(&target->schema, target->key.ids[at])];
        ast_expr *stored = node(self, AST_COLUMN, self->range, part->name);
        ast_expr *found =
            select_into(self, loop, stored, arena_printf(self->memory, "key %u", at), part->type);
        ARENA_PUSH(self->memory, same->args, equality(self, stored, found));
    }
    return same->args.count == 1 ? same->args.items[0] : same;
}

static ast_expr *select_choice(const rewriting *self, ast_step *loop)
{
    ast_expr *choice = node(self, AST_CASE, NULL, NULL), *none = node(self, AST_NUMBER, NULL, "-1");
    VECTOR_EACH (clause, self->merge->clauses) {
        if (!clause->is_matched)
            continue;
        ARENA_PUSH(self->memory, choice->args,
                   clause->condition ? clause->condition : node(self, AST_BOOLEAN, NULL, "true"));
        ARENA_PUSH(self->memory, choice->args, number_of(self, clause));
    }
    ARENA_PUSH(self->memory, choice->args, none);
    return select_into(self, loop, choice->args.count > 1 ? choice : none, CHOICE_VARIABLE,
                       TYPE(TYPE_INTEGER));
}

static void write_matched(const rewriting *self, ast_step_list *list)
{
    const ast_merge *merge = self->merge;
    ast_from *from = ARENA_NEW(self->memory, ast_from);
    *from = (ast_from){.kind = FROM_RELATION,
                       .position = merge->target.position,
                       .name = merge->target.name,
                       .alias = merge->target_alias};
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    *query = (ast_select){.position = self->position, .from = from, .where = merge->on};
    ast_step *loop = add_step(self, list, AST_STEP_FOR_QUERY);
    loop->sql = ARENA_NEW(self->memory, statement);
    *loop->sql = (statement){STATEMENT_SELECT, .select = query};

    ast_expr *choice = select_choice(self, loop), *same_key = select_key(self, loop);
    ast_step *test = add_step(self, &loop->body, AST_STEP_IF);
    VECTOR_EACH (clause, merge->clauses)
        if (clause->is_matched)
            add_branch(self, test, equality(self, choice, number_of(self, clause)), clause,
                       same_key);
}

static void write_unmatched(const rewriting *self, ast_step_list *list)
{
    ast_step *test = add_step(self, list, AST_STEP_IF);
    add_branch(self, test, node(self, AST_COLUMN, HIDDEN_LABEL, "found"), NULL, NULL);
    VECTOR_EACH (clause, self->merge->clauses)
        if (!clause->is_matched)
            add_branch(self, test, clause->condition, clause, NULL);
}

bool compile_merge(compiler *self, const ast_step *syntax, step_list *list)
{
    const ast_merge *merge = syntax->merge;
    const relation *target = catalog_require(self->made->relations, merge->target.name, self->err);
    if (!target)
        return compiler_failed_at(self, merge->target.position);
    if (target->kind != RELATION_CTABLE || target->query || relation_is_window(target))
        return compiler_fail(self, merge->target.position, SQLSTATE_WRONG_KIND,
                             "MERGE writes a CTable that is no view, and \"%s\" is none",
                             target->name);
    const rewriting it = {self,
                          self->memory,
                          merge,
                          target,
                          merge->target_alias ? merge->target_alias : target->name,
                          syntax->position};
    /* The event goes by the stream's name, and the routine's own variables by none. */
    record *event = names_find_record(self, "new");
    event->is_open = true;
    self->names = NULL;
    declare(self, NULL,
            merge->source_alias ? merge->source_alias : scope_range_of(merge->source.name))
        ->fields = event;
    declare(self, HIDDEN_LABEL, "found")->variable = VARIABLE_FOUND;

    ast_step_list steps = {0};
    write_matched(&it, &steps);
    write_unmatched(&it, &steps);
    return compile_step(self, steps.items[0], list) && compile_step(self, steps.items[1], list);
}
