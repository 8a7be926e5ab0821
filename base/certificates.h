/* A cluster's own certificate authority, and the TLS certificate that it signs for the agents.
 * Keys and certificates are PEM text. */
#pragma once

#include "base/buffer.h"

typedef struct {
    buffer secret_key, certificate;
} credentials;

typedef struct {
    const char *const *items; /* names and addresses */
    size_t count;
} host_list;

void credentials_free(credentials *self);

void certificate_make_authority(credentials *out);
/* For these hosts and for loopback. `earlier`, unless empty, is a certificate whose hosts it keeps.
 */
bool certificate_issue(const credentials *authority, host_list hosts, slice earlier,
                       credentials *out, error *err);
/* Whether the authority signed the certificate, and it lacks one of the hosts or expires soon. */
bool certificate_needs_renewal(slice certificate, slice authority, host_list hosts);
/* Fails unless it is a host name or an address. */
bool certificate_check_host(const char *host, error *err);
