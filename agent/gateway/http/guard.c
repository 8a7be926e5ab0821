#include "agent/gateway/http/guard.h"

#include <arpa/inet.h>
#include <microhttpd.h>

#include "base/scan.h"

#define SHOWN_BYTES 100

static bool is_name_character(char c)
{
    return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_';
}

static bool is_ipv6_character(char c)
{
    return is_name_character(c) || c == ':';
}

/* The host of "HOST" or "HOST:PORT". Empty for any other text. */
static slice host_of(slice authority)
{
    scanner text = {authority.data, authority.data + authority.size};
    const bool has_bracket = scan_take(&text, '[');
    scan_while(&text, has_bracket ? is_ipv6_character : is_name_character);
    const bool is_closed = !has_bracket || scan_take(&text, ']');
    const slice host = {authority.data, (size_t)(text.at - authority.data)};
    if (scan_take(&text, ':'))
        scan_while(&text, is_digit);
    return is_closed && scan_done(&text) ? host : slice_of("");
}

/* What follows the scheme of an origin. Empty unless that is http or https. */
static slice authority_of(slice origin)
{
    static const char *const schemes[] = {"http://", "https://"};
    for (size_t at = 0; at < COUNT_OF(schemes); at++) {
        const size_t size = strlen(schemes[at]);
        if (origin.size > size && strncasecmp(origin.data, schemes[at], size) == 0)
            return (slice){origin.data + size, origin.size - size};
    }
    return slice_of("");
}

/* Takes the next item that is not empty from a list with commas. */
static const char *take_item(const char **list, arena *memory)
{
    *list += *list ? strspn(*list, ", ") : 0;
    if (!*list || !**list)
        return NULL;
    const size_t size = strcspn(*list, ", ");
    *list += size;
    return arena_strndup(memory, *list - size, size);
}

bool guard_allow_hosts(http_guard *self, const char *list, arena *memory, error *err)
{
    for (const char *name; (name = take_item(&list, memory));) {
        if (!slice_is(host_of(slice_of(name)), name))
            return error_set(err, SQLSTATE_BAD_PARAMETER,
                             "--http-hosts takes names such as weir.example.com, without a port, "
                             "and not \"%s\"",
                             name);
        ARENA_PUSH(memory, self->hosts, name);
    }
    return true;
}

bool guard_allow_origins(http_guard *self, const char *list, arena *memory, error *err)
{
    for (const char *origin; (origin = take_item(&list, memory));) {
        if (host_of(authority_of(slice_of(origin))).size == 0)
            return error_set(err, SQLSTATE_BAD_PARAMETER,
                             "--http-origins takes origins such as https://example.com:8443, "
                             "without a path, and not \"%s\"",
                             origin);
        ARENA_PUSH(memory, self->origins, origin);
    }
    return true;
}

static bool is_own_host(const http_guard *self, slice host, arena *memory)
{
    /* An address was looked up nowhere, so nobody can have pointed it here. */
    struct in_addr address;
    if (host.size > 0 &&
        (host.data[0] == '[' || slice_is_word(host, "localhost") ||
         inet_pton(AF_INET, arena_strndup(memory, host.data, host.size), &address)))
        return true;
    VECTOR_EACH (name, self->hosts)
        if (slice_is_word(host, *name))
            return true;
    return false;
}

/* The origin of the page that made the request. Its data is NULL if no page did. */
static slice calling_page(const http_exchange *asked, bool is_read_only)
{
    const char *origin = exchange_header(asked, "Origin");
    if (origin || is_read_only)
        return origin ? slice_of(origin) : (slice){0};
    /* Old browsers, and some proxies, leave Origin out of a form's post. */
    const char *referrer = exchange_header(asked, "Referer");
    if (referrer) {
        const slice rest = authority_of(slice_of(referrer));
        return (slice){referrer, strlen(referrer) - rest.size + strcspn(rest.data, "/?#")};
    }
    const char *site = exchange_header(asked, "Sec-Fetch-Site");
    const bool is_foreign = site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    return is_foreign ? slice_of("null") : (slice){0};
}

bool guard_admit(const http_guard *self, http_exchange *asked, bool is_read_only,
                 const char **shared_with)
{
    /* Every browser sends Host. */
    const char *host = exchange_header(asked, "Host");
    if (host && !is_own_host(self, host_of(slice_of(host)), asked->memory))
        return exchange_refuse(asked, MHD_HTTP_FORBIDDEN, SQLSTATE_READ_ONLY,
                               "the Host \"%s\" is not a name of this agent; if it is meant to be, "
                               "add it to --http-hosts",
                               slice_printable(slice_of(host), SHOWN_BYTES, asked->memory));
    const slice page = calling_page(asked, is_read_only);
    if (!page.data || (host && slice_is_word(authority_of(page), host)))
        return true;
    VECTOR_EACH (origin, self->origins) {
        if (slice_is_word(page, *origin)) {
            *shared_with = *origin;
            return true;
        }
    }
    return exchange_refuse(asked, MHD_HTTP_FORBIDDEN, SQLSTATE_READ_ONLY,
                           "a web page with the Origin \"%s\" may not call this agent; the pages "
                           "that may are listed in --http-origins",
                           slice_printable(page, SHOWN_BYTES, asked->memory));
}
