#include "broker/etcd/members.h"

#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

#include "base/net.h"

#define DEFAULT_PORT "2379"

/* "" if the URL lacks it. */
static const char *part_of(CURLU *url, CURLUPart which, arena *memory)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    const char *copy = arena_strdup(memory, part ? part : "");
    curl_free(part);
    return copy;
}

static bool add_member(const etcd_options *options, const char *text, CURLU *url, arena *memory,
                       etcd_members *out, error *err)
{
    if (strchr(text, '@'))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "--etcd takes no user or password; use --etcd-cert and --etcd-key");
    const bool is_url = curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    const char *scheme = part_of(url, CURLUPART_SCHEME, memory);
    const char *host = part_of(url, CURLUPART_HOST, memory);
    const char *port = part_of(url, CURLUPART_PORT, memory);
    const bool is_plain = strcmp(scheme, "http") == 0;
    if (!is_url || (!is_plain && strcmp(scheme, "https") != 0) || strpbrk(text, "?#") ||
        strcmp(part_of(url, CURLUPART_PATH, memory), "/") != 0)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "\"%s\" is not the URL of an etcd member; write http://HOST:PORT or "
                         "https://HOST:PORT",
                         text);
    if (is_plain && (options->ca_path || options->certificate_path))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s would not use --etcd-ca or --etcd-cert; write https://", text);
    if (is_plain && !net_is_loopback(host) && !options->secret_path && !options->is_insecure)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "the catalog has passwords, and would go to %s in the clear; use https:// "
                         "or --etcd-secret, or add --insecure if the network is trusted",
                         text);
    VECTOR_PUSH(*out, memory_printf("%s://%s:%s", scheme, host, *port ? port : DEFAULT_PORT));
    return true;
}

static bool check_readable(const char *path, const char *option, error *err)
{
    return !path || access(path, R_OK) == 0 ||
           error_set(err, SQLSTATE_BAD_PARAMETER, "%s: cannot read %s: %s", option, path,
                     strerror(errno));
}

bool etcd_members_read(const etcd_options *options, etcd_members *out, error *err)
{
    if (!options->certificate_path != !options->key_path)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "--etcd-cert and --etcd-key go together");
    bool ok = check_readable(options->ca_path, "--etcd-ca", err) &&
              check_readable(options->certificate_path, "--etcd-cert", err) &&
              check_readable(options->key_path, "--etcd-key", err);
    arena *memory = arena_new();
    char *rest = arena_strdup(memory, options->urls);
    for (const char *text; ok && (text = strtok_r(rest, ", ", &rest));) {
        CURLU *url = curl_url();
        ok = add_member(options, text, url, memory, out, err);
        curl_url_cleanup(url);
    }
    arena_destroy(&memory);
    return ok && (out->count > 0 || error_set(err, SQLSTATE_BAD_PARAMETER,
                                              "--etcd needs a URL, such as http://127.0.0.1:2379"));
}

void etcd_members_free(etcd_members *self)
{
    VECTOR_EACH (each, *self)
        free(*each);
    VECTOR_FREE(*self);
}
