/* Who may run which DDL. What is not listed here is for the cluster's admins alone. */
#include "base/rights.h"
#include "sql/ddl/change.h"
#include "sql/parse/ast_users.h"

static bool check_admin(const change *self, const relation *subject)
{
    return rights_check(self->before, self->user_id, subject, RIGHT_ADMIN, self->err);
}

static bool takes_grants(ast_object object)
{
    return object == OBJECT_STREAM || object == OBJECT_CTABLE || object == OBJECT_VIEW ||
           object == OBJECT_MATERIALIZED_VIEW || object == OBJECT_INDEX ||
           object == OBJECT_PROCEDURE;
}

static bool changes_only_own_password(const change *self)
{
    const ast_users *syntax = self->ddl->users;
    if (syntax->verb != USERS_ALTER || syntax->changes_admin || syntax->key.is_given)
        return false;
    const char *name = syntax->names.items[0].name;
    const user_entry *named = name ? users_find(&self->before->users, name) : NULL;
    return !name || (named && named->id == self->user_id);
}

bool permission_check_statement(const change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (!rights_check_user(self->before, self->user_id, self->err))
        return false;
    if (ddl->kind == DDL_USERS) {
        /* These two ask for ADMIN on each subject as they come to it. */
        const bool is_grant = ddl->users->verb == USERS_GRANT || ddl->users->verb == USERS_REVOKE;
        return is_grant || changes_only_own_password(self) || check_admin(self, NULL);
    }
    if (ddl->kind == DDL_CREATE_INDEX || (ddl->kind == DDL_ALTER && takes_grants(ddl->object))) {
        const relation *subject = catalog_find(self->before, ddl->name.name);
        return !subject || check_admin(self, subject);
    }
    return (ddl->kind == DDL_DROP && takes_grants(ddl->object)) || check_admin(self, NULL);
}

bool permission_check_effects(const change *self)
{
    if (self->ddl->kind != DDL_DROP)
        return true;
    VECTOR_EACH (was, self->before->relations) {
        const relation *is = catalog_find_id(self->next, (*was)->id);
        if (!relation_is_hidden(*was) && (!is || is->version != (*was)->version) &&
            !check_admin(self, *was))
            return false;
    }
    return true;
}
