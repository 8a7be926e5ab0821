/* CREATE, ALTER and DROP USER, GRANT and REVOKE. */
#include <stdio.h>

#include "base/rights.h"
#include "sql/ddl/change.h"
#include "sql/parse/ast_users.h"

/* Every change of the catalog carries them all. */
#define MAX_USERS 10000
#define MAX_GRANTS 200000

static user_entry *find_user(change *self, identifier name)
{
    const user_list *users = &self->next->users;
    const user_entry *found =
        name.name ? users_find(users, name.name) : users_find_id(users, self->user_id);
    if (!found && name.name)
        error_fill(self->err, SQLSTATE_NO_OBJECT, "user \"%s\" does not exist", name.name);
    else if (!found)
        error_fill(self->err, SQLSTATE_NO_OBJECT, "this connection has not logged in as a user");
    if (!found)
        self->err->position = name.position;
    return (user_entry *)found;
}

static bool is_skipped(change *self, identifier name)
{
    return self->ddl->conditional && name.name && !users_find(&self->next->users, name.name) &&
           change_note(self, "user \"%s\" does not exist, skipping", name.name);
}

static bool set_password(change *self, user_entry *user, identifier password)
{
    user->verifier = (scram_verifier){0};
    user->password_key = (curve_key){0};
    if (!password.name)
        return true;
    const slice text = slice_of(password.name);
    if (strncmp(text.data, SCRAM_TEXT_PREFIX, strlen(SCRAM_TEXT_PREFIX)) == 0)
        return scram_verifier_parse(text, &user->verifier)
                   ? change_note(self, "a password that comes as a verifier serves PostgreSQL "
                                       "clients and HTTP; ZeroMQ needs its text, or a KEY")
                   : change_fail(self, password, SQLSTATE_BAD_PARAMETER,
                                 "the password starts as a SCRAM verifier, but is none, or has "
                                 "too many iterations");
    if (!password_check(password.name, self->err))
        return change_locate(self, password.position);
    user->verifier = scram_verifier_new(text);
    user->password_key = curve_pair_from_password(user->name, password.name).public_key;
    return true;
}

static bool set_key(change *self, user_entry *user, identifier text)
{
    curve_key key = user->own_key = (curve_key){0};
    if (text.name && !curve_key_parse(slice_of(text.name), &key))
        return change_fail(self, text, SQLSTATE_BAD_PARAMETER,
                           "a KEY is %d Z85 characters, as 'weir keys --user-of' prints them",
                           CURVE_KEY_CHARS);
    const user_entry *holder = users_find_key(&self->next->users, slice_of(key.text));
    user->own_key = key;
    return !holder || change_fail(self, text, SQLSTATE_DUPLICATE_OBJECT,
                                  "user \"%s\" has that key already", holder->name);
}

static void change_grant(change *self, grant_entry some, bool is_given)
{
    const unsigned held = users_granted(&self->next->users, some.user_id, some.relation_id);
    some.rights = is_given ? held | some.rights : held & ~some.rights;
    users_set_granted(&self->next->users, some);
    self->changed |= some.rights != held;
}

static bool apply_options(change *self, user_entry *user)
{
    const ast_users *syntax = self->ddl->users;
    self->changed = true;
    if (syntax->changes_admin)
        change_grant(self, (grant_entry){user->id, GRANT_ON_CLUSTER, RIGHT_ADMIN},
                     syntax->is_admin);
    return (!syntax->password.is_given || set_password(self, user, syntax->password.text)) &&
           (!syntax->key.is_given || set_key(self, user, syntax->key.text));
}

static bool check_new_name(change *self, identifier name)
{
    if (!name.name || strcmp(name.name, "public") == 0)
        return change_fail(self, name, SQLSTATE_BAD_DEFINITION, "that name is reserved");
    for (const char *c = name.name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == ':')
            return change_fail(self, name, SQLSTATE_BAD_DEFINITION,
                               "a user's name cannot hold a colon or control characters");
    if (users_find(&self->next->users, name.name))
        return change_fail(self, name, SQLSTATE_DUPLICATE_OBJECT, "user \"%s\" already exists",
                           name.name);
    return self->next->users.entries.count < MAX_USERS ||
           change_fail(self, name, SQLSTATE_LIMIT, "a cluster can have at most %d users",
                       MAX_USERS);
}

static bool create_user(change *self)
{
    user_list *users = &self->next->users;
    const identifier name = self->ddl->users->names.items[0];
    if (self->ddl->conditional && name.name && users_find(users, name.name))
        return change_note(self, "user \"%s\" already exists, skipping", name.name);
    if (!check_new_name(self, name))
        return false;
    if (!users->are_set_up)
        change_note(self, "from now on the PostgreSQL and HTTP ports ask for a login; the ZeroMQ "
                          "ports do so only in a cluster that runs with --keys");
    users->are_set_up = true;
    VECTOR_PUSH(users->entries, (user_entry){.id = self->next->next_id++});
    user_entry *made = &users->entries.items[users->entries.count - 1];
    snprintf(made->name, sizeof made->name, "%s", name.name);
    return apply_options(self, made);
}

static bool alter_user(change *self)
{
    const identifier name = self->ddl->users->names.items[0];
    if (is_skipped(self, name))
        return true;
    user_entry *user = find_user(self, name);
    return user && apply_options(self, user);
}

static bool drop_users(change *self)
{
    VECTOR_EACH (name, self->ddl->users->names) {
        if (is_skipped(self, *name))
            continue;
        const user_entry *user = find_user(self, *name);
        if (!user)
            return false;
        if (user->id == self->user_id)
            return change_fail(self, *name, SQLSTATE_WRONG_STATE,
                               "the current user cannot be dropped");
        users_remove(&self->next->users, user->id);
        self->changed = true;
    }
    return true;
}

static bool is_for_users(const relation *subject)
{
    return !relation_is_connector(subject) && !relation_is_window(subject);
}

/* ALL gives what it does in PostgreSQL, which is not the right to drop or to grant. */
static unsigned rights_meant(const ast_users *syntax, const relation *subject)
{
    if (!syntax->is_all)
        return syntax->rights;
    if (syntax->verb == USERS_REVOKE)
        return RIGHTS_ALL;
    return subject && subject->kind == RELATION_PROCEDURE ? RIGHT_WRITE : RIGHT_READ | RIGHT_WRITE;
}

/* A REVOKE that seems to have worked, and has not, is worth a word. */
static void note_what_remains(change *self, const user_entry *user, const relation *subject,
                              unsigned revoked)
{
    if (self->ddl->users->scope != ON_ALL_RELATIONS &&
        rights_held(self->next, user->id, subject) & revoked)
        change_note(self, "user \"%s\" keeps that right by another grant; see SHOW GRANTS",
                    user->name);
}

static bool grant_on(change *self, const relation *subject)
{
    const ast_users *syntax = self->ddl->users;
    if (!rights_check(self->before, self->user_id, subject, RIGHT_ADMIN, self->err))
        return false;
    VECTOR_EACH (name, syntax->names) {
        const bool is_public = name->name && strcmp(name->name, "public") == 0;
        const user_entry *user = is_public ? NULL : find_user(self, *name);
        if (!user && !is_public)
            return false;
        const grant_entry some = {user ? user->id : USER_EVERYONE,
                                  subject ? subject->id : GRANT_ON_CLUSTER,
                                  rights_meant(syntax, subject)};
        change_grant(self, some, syntax->verb == USERS_GRANT);
        if (user && syntax->verb == USERS_REVOKE)
            note_what_remains(self, user, subject, some.rights);
    }
    return self->next->users.grants.count <= MAX_GRANTS ||
           error_set(self->err, SQLSTATE_LIMIT,
                     "a cluster can have at most %d grants; grant to PUBLIC, or ON CLUSTER",
                     MAX_GRANTS);
}

static bool grant_on_named(change *self, identifier name)
{
    const ast_users *syntax = self->ddl->users;
    const relation *subject =
        syntax->scope == ON_PROCEDURES
            ? catalog_require_routine(self->next, RELATION_PROCEDURE, name.name, self->err)
            : catalog_require(self->next, name.name, self->err);
    if (!subject)
        return change_locate(self, name.position);
    if (!is_for_users(subject))
        return change_fail(
            self, name, SQLSTATE_WRONG_KIND,
            "\"%s\" is a %s, which takes no grants; only the cluster's admins "
            "manage it",
            name.name, relation_is_window(subject) ? "window" : relation_kind_name(subject->kind));
    if (syntax->scope == ON_PROCEDURES && syntax->rights & RIGHT_READ)
        return change_fail(self, name, SQLSTATE_WRONG_KIND, "a procedure takes EXECUTE or ADMIN");
    return grant_on(self, subject);
}

static bool grant_or_revoke(change *self)
{
    const ast_users *syntax = self->ddl->users;
    if (syntax->scope == ON_CLUSTER)
        return grant_on(self, NULL);
    VECTOR_EACH (name, syntax->subjects)
        if (!grant_on_named(self, *name))
            return false;
    VECTOR_EACH (each, self->next->relations)
        if (syntax->scope == ON_ALL_RELATIONS && is_for_users(*each) &&
            !relation_is_system(*each) && !relation_is_hidden(*each) &&
            !relation_is_routine(*each) && !grant_on(self, *each))
            return false;
    return true;
}

bool change_users(change *self)
{
    static bool (*const verbs[])(change *) = {[USERS_CREATE] = create_user,
                                              [USERS_ALTER] = alter_user,
                                              [USERS_DROP] = drop_users,
                                              [USERS_GRANT] = grant_or_revoke,
                                              [USERS_REVOKE] = grant_or_revoke};
    return verbs[self->ddl->users->verb](self);
}
