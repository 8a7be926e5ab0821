#include "deploy/roles.h"

#include <strings.h>

const char *host_role_word(host_role role)
{
    static const char *const words[HOST_ROLES] = {"broker", "agent", "replicate"};
    return words[role];
}

host_role host_role_named(const char *word)
{
    for (host_role role = 0; role < HOST_ROLES; role++)
        if (strcasecmp(host_role_word(role), word) == 0)
            return role;
    return HOST_ROLES;
}
