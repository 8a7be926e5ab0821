/* The roles of a host, in the order in which they start. */
#pragma once

typedef enum { HOST_BROKER, HOST_AGENT, HOST_REPLICATOR, HOST_ROLES } host_role;

/* Also the name of its command, and of its files on the host. */
const char *host_role_word(host_role role);
/* HOST_ROLES if there is no such role. */
host_role host_role_named(const char *word);
