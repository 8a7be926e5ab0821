/* Serves HTTP, with libmicrohttpd, on the agent's thread. See docs/http.md. */
#pragma once

#include "agent/gateway/front_door.h"
#include "base/certificates.h"

typedef struct {
    const char *listen; /* an IPv4 address */
    int port;
    const char *advertise; /* may be NULL, like the next two */
    /* Lists with commas: further names of this agent, and the web pages that may call it. */
    const char *hosts, *origins;
    const credentials *tls; /* or NULL */
} http_options;

/* Copies the options. */
front_door *http_door_new(gateway *door, const http_options *options, error *err);
