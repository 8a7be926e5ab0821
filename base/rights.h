/* What a user may do. Every door asks here. See docs/security.md.
 *
 * A `subject` of NULL is the cluster as a whole. A hidden relation, such as a shard or a timeline,
 * has the rights of the one that users name. USER_CLUSTER has all rights, and a dropped user none.
 */
#pragma once

#include "base/catalog.h"

unsigned rights_held(const catalog *known, uint64_t user_id, const relation *subject);

/* Whether the user has all that are wanted. */
static inline bool rights_allow(const catalog *known, uint64_t user_id, const relation *subject,
                                unsigned wanted)
{
    return user_id == USER_CLUSTER || (rights_held(known, user_id, subject) & wanted) == wanted;
}

/* The same, with an error that names what is lacking. */
bool rights_check(const catalog *known, uint64_t user_id, const relation *subject, unsigned wanted,
                  error *err);
/* Fails for a user who has been dropped. */
bool rights_check_user(const catalog *known, uint64_t user_id, error *err);

/* Of one right, as GRANT spells it. */
const char *right_name(unsigned right, const relation *subject);
