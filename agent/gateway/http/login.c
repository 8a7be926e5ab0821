#include "agent/gateway/http/login.h"

#include <strings.h>

#include "agent/gateway/access.h"
#include "base/scan.h"

#define SCHEME "Basic "

static bool check_password(login_cache *cache, const gateway *door, const char *name,
                           slice password, uint64_t *user_id)
{
    const scram_verifier verifier = access_verifier(door, name, user_id);
    const scram_key mark = scram_sign(&verifier.server_key, password);
    scram_key *passed = &cache->passed[*user_id % REMEMBERED_LOGINS];
    if (!scram_keys_equal(&mark, passed) && !scram_verifier_accepts(&verifier, password))
        return false;
    *passed = mark;
    return true;
}

bool login_check(login_cache *cache, const gateway *door, const char *header, uint64_t *user_id,
                 error *err)
{
    buffer text = {0};
    const bool is_basic = header && strncasecmp(header, SCHEME, strlen(SCHEME)) == 0 &&
                          base64_decode(slice_trim(slice_of(header + strlen(SCHEME))), &text) &&
                          slice_is_text(buffer_slice(&text));
    char *colon = is_basic ? strchr(buffer_string(&text), ':') : NULL;
    if (colon)
        *colon = '\0';
    const bool ok = colon && check_password(cache, door, text.data, slice_of(colon + 1), user_id);
    if (!ok && colon)
        error_fill(err, SQLSTATE_BAD_PASSWORD, "the user or the password is wrong");
    else if (!ok)
        error_fill(err, SQLSTATE_BAD_LOGIN,
                   "this port needs a user and a password, as curl --user sends them");
    secret_free(&text);
    return ok;
}
