#include "agent/gateway/http/admission.h"

#include <inttypes.h>
#include <microhttpd.h>

#include "agent/gateway/access.h"
#include "base/scan.h"

#define SHOWN_BYTES 100

bool admit_body(http_exchange *asked, uint64_t bytes)
{
    const int64_t max_bytes = asked->door->limits->max_frame_bytes;
    return bytes <= (uint64_t)max_bytes ||
           exchange_refuse(asked, MHD_HTTP_CONTENT_TOO_LARGE, SQLSTATE_LIMIT,
                           "the body is over max_frame_bytes (%" PRId64 ")", max_bytes);
}

static bool admit_content(http_exchange *asked)
{
    const char *encoding = exchange_header(asked, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
        strcasecmp(encoding, "identity") != 0)
        return exchange_refuse(asked, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, SQLSTATE_UNSUPPORTED,
                               "the Content-Encoding \"%s\" is not supported; use gzip or none",
                               slice_printable(slice_of(encoding), SHOWN_BYTES, asked->memory));
    if (exchange_header_has(asked, "Content-Type", "multipart/form-data"))
        return exchange_refuse(asked, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, SQLSTATE_UNSUPPORTED,
                               "the body is a form; send the file itself, as curl --data-binary "
                               "@FILE does");
    const char *length = exchange_header(asked, "Content-Length");
    return !length || admit_body(asked, strtoull(length, NULL, 10));
}

static bool admit_user(login_cache *logins, http_exchange *asked, const http_route *route)
{
    const bool needs_login = access_needs_login(asked->door);
    const char *header = exchange_header(asked, "Authorization");
    error cause;
    if (needs_login && !header && route->is_for_probes) {
        if (!gateway_check_serving(asked->door, &cause))
            asked->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        asked->is_complete = true;
        return false;
    }
    /* Only a catalog says whether there are users, and the body may come after it. */
    if (asked->door->home->catalog->version == 0)
        error_fill(&cause, SQLSTATE_UNAVAILABLE, "this agent has not reached its broker yet");
    else if (!needs_login || login_check(logins, asked->door, header, &asked->user_id, &cause))
        return true;
    exchange_fail(asked, &cause, "");
    return false;
}

admission admit_request(const http_guard *guard, login_cache *logins, http_exchange *asked,
                        const char *method, const char *path)
{
    admission result = {0};
    const bool is_read_only = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    if (!guard_admit(guard, asked, is_read_only, &result.shared_with))
        return result;
    const http_route *route = slice_is_text(slice_of(path)) ? http_route_find(asked, path) : NULL;
    if (!route) {
        exchange_refuse(asked, MHD_HTTP_NOT_FOUND, SQLSTATE_NO_OBJECT,
                        "there is nothing at \"%s\"; try /sql, /topics/NAME or /healthz",
                        slice_printable(slice_of(path), SHOWN_BYTES, asked->memory));
    } else if (strcmp(is_read_only ? "GET" : method, route->method) == 0) {
        result.route = admit_user(logins, asked, route) && admit_content(asked) ? route : NULL;
    } else if (strcmp(method, "OPTIONS") == 0) {
        result.allowed_method = route->method;
        asked->status = MHD_HTTP_NO_CONTENT;
        asked->is_complete = true;
    } else {
        result.allowed_method = route->method;
        exchange_refuse(asked, MHD_HTTP_METHOD_NOT_ALLOWED, SQLSTATE_UNSUPPORTED,
                        "%s takes only %s", route->path, route->method);
    }
    return result;
}
