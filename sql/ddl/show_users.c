/* SHOW USERS and SHOW GRANTS. Users see what concerns themselves, or what they are admins of. */
#include "base/rights.h"
#include "sql/ddl/listing.h"

static void add_user(listing *self, const user_entry *user)
{
    add_text(self, user->name);
    add_flag(self, rights_allow(self->relations, user->id, NULL, RIGHT_ADMIN));
    add_flag(self, user->verifier.iterations > 0);
    add_text(self, user->own_key.text[0] ? user->own_key.text : NULL);
}

void list_users(listing *self)
{
    const bool sees_all = rights_allow(self->relations, self->user_id, NULL, RIGHT_ADMIN);
    VECTOR_EACH (each, self->relations->users.entries)
        if (sees_all || each->id == self->user_id)
            add_user(self, each);
}

static void add_grant(listing *self, const grant_entry *grant, const relation *subject)
{
    const user_entry *user = users_find_id(&self->relations->users, grant->user_id);
    for (unsigned right = RIGHT_READ; right <= RIGHT_ADMIN; right <<= 1) {
        if (!(grant->rights & right))
            continue;
        add_text(self, user ? user->name : "public");
        add_text(self, right_name(right, subject));
        add_text(self, subject ? relation_kind_name(subject->kind) : "cluster");
        add_text(self, subject ? subject->name : NULL);
    }
}

void list_grants(listing *self)
{
    VECTOR_EACH (each, self->relations->users.grants) {
        const relation *subject = catalog_find_id(self->relations, each->relation_id);
        if (self->subject && subject && subject != self->subject)
            continue;
        if (each->user_id == self->user_id || each->user_id == USER_EVERYONE ||
            rights_allow(self->relations, self->user_id, subject, RIGHT_ADMIN))
            add_grant(self, each, subject);
    }
}
