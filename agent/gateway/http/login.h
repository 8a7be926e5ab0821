/* HTTP's Basic login, against the users' SCRAM verifiers. */
#pragma once

#include "agent/gateway/gateway.h"

#define LOGIN_CHALLENGE "Basic realm=\"Weir\", charset=\"UTF-8\""
#define REMEMBERED_LOGINS 256

/* A password comes with every request, and checking one takes a millisecond or so. All zeros is
 * empty. */
typedef struct {
    scram_key passed[REMEMBERED_LOGINS]; /* by user: a hash of the password and its verifier */
} login_cache;

/* `header` is the request's Authorization, or NULL. */
bool login_check(login_cache *cache, const gateway *door, const char *header, uint64_t *user_id,
                 error *err);
