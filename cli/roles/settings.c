#include "cli/roles/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <netdb.h>
#include <unistd.h>

#include "cli/unfinished.h"

#include "cli/login.h"

static bool is_wildcard(const char *host)
{
    return strcmp(host, "0.0.0.0") == 0 || strcmp(host, "*") == 0;
}

/* ZeroMQ binds only to addresses. Looking the name up once also means that the address which is
 * checked is the one which is bound. */
static int resolve_listen(role_settings *self, arena *memory)
{
    if (strchr(self->listen, ':'))
        return command_misused("--listen takes an IPv4 address or a host name, without a port");
    struct addrinfo wanted = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    int code =
        getaddrinfo(is_wildcard(self->listen) ? "0.0.0.0" : self->listen, NULL, &wanted, &found);
    char *address = arena_alloc(memory, NI_MAXHOST);
    if (code == 0) {
        code = getnameinfo(found->ai_addr, found->ai_addrlen, address, NI_MAXHOST, NULL, 0,
                           NI_NUMERICHOST);
        freeaddrinfo(found);
    }
    if (code != 0)
        return command_failed("cannot listen on \"%s\": %s", self->listen, gai_strerror(code));
    if (!self->keys_directory && !self->is_insecure && !net_is_loopback(address))
        return command_failed("%s is not a loopback address, and whoever can reach it could read "
                              "and change all data; add --keys (see 'weir keys --help'), or "
                              "--insecure if the network is trusted",
                              self->listen);
    self->listen = address;
    return EXIT_DONE;
}

int role_settings_use_keys(const role_settings *self)
{
    keyring keys;
    error err;
    if (!self->keys_directory)
        return EXIT_DONE;
    if (!keyring_load_role(self->keys_directory, &keys, &err))
        return command_failed("%s", err.message);
    net_zmq_set_process_keys(&keys);
    login_set_keys(self->keys_directory);
    return EXIT_DONE;
}

int role_settings_prepare(role_settings *self, arena *memory)
{
    const etcd_options *etcd = &self->etcd;
    if (!etcd->urls && (etcd->prefix || etcd->ca_path || etcd->certificate_path || etcd->key_path ||
                        etcd->secret_path))
        return command_misused("the options that start with --etcd- need --etcd");
    if (!self->directory || !*self->directory)
        return command_misused("--dir is needed: the directory that keeps the data");
    if (self->advertise && (is_wildcard(self->advertise) || !*self->advertise))
        return command_misused("--advertise needs an address that others can connect to");
    int status = resolve_listen(self, memory);
    if (status == EXIT_DONE)
        status = multicast_settings_prepare(&self->multicast, self->listen);
    if (status == EXIT_DONE)
        status = role_settings_use_keys(self);
    if (status != EXIT_DONE)
        return status;
    if (!self->advertise && is_wildcard(self->listen)) {
        char *name = arena_zeroed(memory, HOST_NAME_MAX + 1);
        gethostname(name, HOST_NAME_MAX);
        self->advertise = name;
    } else if (!self->advertise) {
        self->advertise = self->listen;
    }

    error err;
    if (!directory_check_finished(self->directory, &err) ||
        !disk_system()->make_directory(disk_system(), self->directory, &err))
        return command_failed("%s", err.message);
    const char *absolute = realpath(self->directory, arena_alloc(memory, PATH_MAX));
    if (!absolute)
        return command_failed("cannot use %s: %s", self->directory, strerror(errno));
    self->directory = absolute;
    return EXIT_DONE;
}

const char *role_url(const role_settings *self, arena *memory)
{
    return arena_printf(memory, "tcp://%s:%" PRId64, self->advertise, self->port);
}

static const char *choice_word(const char *choices, int place, arena *memory)
{
    for (; place > 0; place--)
        choices += strcspn(choices, "|") + 1;
    return arena_strndup(memory, choices, strcspn(choices, "|"));
}

char **role_arguments(const role_settings *self, const command *role, arena *memory)
{
    VECTOR(char *) words = {0};
    ARENA_PUSH(memory, words, "weir");
    ARENA_PUSH(memory, words, arena_strdup(memory, role->name));
    for (const option *each = role->options; each->name; each++) {
        const void *setting = (const char *)self + each->offset;
        const void *usual = (const char *)role->defaults + each->offset;
        const char *text = NULL;
        if (each->kind == OPTION_TEXT)
            text = *(const char *const *)setting;
        else if ((each->kind == OPTION_INTEGER || each->kind == OPTION_BYTES) &&
                 *(const int64_t *)setting != *(const int64_t *)usual)
            text = arena_printf(memory, "%" PRId64, *(const int64_t *)setting);
        else if (each->kind == OPTION_CHOICE)
            text = choice_word(each->argument, *(const int *)setting, memory);
        if (text || (each->kind == OPTION_FLAG && *(const bool *)setting))
            ARENA_PUSH(memory, words, arena_printf(memory, "--%s", each->name));
        if (text)
            ARENA_PUSH(memory, words, arena_strdup(memory, text));
    }
    ARENA_PUSH(memory, words, NULL);
    return words.items;
}
