#include "base/rights.h"

#include "base/sharding.h"

static const relation *as_users_name_it(const catalog *known, const relation *subject)
{
    subject = catalog_whole(known, subject);
    return subject && subject->timeline_of ? catalog_find_id(known, subject->timeline_of) : subject;
}

static unsigned granted(const catalog *known, uint64_t user_id, uint64_t relation_id)
{
    return users_granted(&known->users, user_id, relation_id) |
           users_granted(&known->users, USER_EVERYONE, relation_id);
}

unsigned rights_held(const catalog *known, uint64_t user_id, const relation *subject)
{
    if (user_id == USER_CLUSTER)
        return RIGHTS_ALL;
    if (!users_find_id(&known->users, user_id))
        return 0;
    unsigned held = granted(known, user_id, GRANT_ON_CLUSTER);
    /* An exchange has rows that its view may leave out. */
    const relation *named =
        subject && !relation_is_exchange(subject) ? as_users_name_it(known, subject) : NULL;
    if (named)
        held |= granted(known, user_id, named->id);
    return held & RIGHT_ADMIN ? RIGHTS_ALL : held;
}

bool rights_check_user(const catalog *known, uint64_t user_id, error *err)
{
    return user_id == USER_CLUSTER || users_find_id(&known->users, user_id) ||
           error_set(err, SQLSTATE_BAD_LOGIN, "the user of this connection has been dropped");
}

const char *right_name(unsigned right, const relation *subject)
{
    if (right == RIGHT_WRITE)
        return subject && subject->kind == RELATION_PROCEDURE ? "EXECUTE" : "WRITE";
    return right == RIGHT_READ ? "READ" : "ADMIN";
}

bool rights_check(const catalog *known, uint64_t user_id, const relation *subject, unsigned wanted,
                  error *err)
{
    const unsigned lacking = wanted & ~rights_held(known, user_id, subject);
    if (!lacking)
        return true;
    if (!rights_check_user(known, user_id, err))
        return false;
    const char *user = users_find_id(&known->users, user_id)->name;
    const char *right = right_name(lacking & RIGHT_ADMIN   ? RIGHT_ADMIN
                                   : lacking & RIGHT_WRITE ? RIGHT_WRITE
                                                           : RIGHT_READ,
                                   subject);
    if (!subject)
        return error_set(err, SQLSTATE_DENIED,
                         "permission denied: user \"%s\" lacks %s on the cluster", user, right);
    return error_set(err, SQLSTATE_DENIED, "permission denied: user \"%s\" lacks %s on %s \"%s\"",
                     user, right, relation_kind_name(subject->kind), subject->name);
}
