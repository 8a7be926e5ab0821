#include "deploy/cluster_file.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#include "base/net.h"
#include "base/partitions.h"
#include "deploy/host/folder.h"

/* It asks no questions, since many run at once, and notices a host that falls silent. */
#define DEFAULT_SSH "ssh -o BatchMode=yes -o ConnectTimeout=10 -o ServerAliveInterval=10"
#define DEFAULT_DIRECTORY "weir-cluster"

enum { DEFAULT_AGENT_PORT = 7400, AGENT_PORTS = 9, LAST_PORT = 65535 };

typedef enum { ANYWHERE, FOR_ALL, FOR_ONE } setting_scope;

/* The settings that the launcher reads. All others go to the roles. */
static const struct own_setting {
    const char *name;
    setting_scope scope;
} own_settings[] = {
    {"roles", FOR_ONE}, {"host", FOR_ONE},         {"address", FOR_ONE}, {"dir", ANYWHERE},
    {"port", ANYWHERE}, {"broker-port", ANYWHERE}, {"ssh", ANYWHERE},    {"binary", ANYWHERE},
    {"sql", FOR_ALL},   {"keys", FOR_ALL},
};

/* Options of the roles that follow from the rest of the file. */
static const struct {
    const char *name, *instead;
} derived_settings[] = {
    {"name", "an agent has the name in its heading"},
    {"broker", "put broker among a host's roles"},
    {"advertise", "give the host an address"},
    {"config", "put its settings in this file"},
};

typedef struct {
    cluster *made;
    arena *memory;
    error *err;
} reading;

#define refuse(self, line, ...) config_error((self)->err, (self)->made->path, line, __VA_ARGS__)

static const config_line *find(const config_lines *lines, const char *name)
{
    VECTOR_EACH (line, *lines)
        if (strcmp(line->name, name) == 0)
            return line;
    return NULL;
}

static const char *value_or(const config_lines *lines, const char *name, const char *otherwise)
{
    const config_line *line = find(lines, name);
    return line ? line->value : otherwise;
}

static const struct own_setting *find_own(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(own_settings); i++)
        if (strcmp(own_settings[i].name, name) == 0)
            return &own_settings[i];
    return NULL;
}

static const char *local_path(const reading *self, const char *path)
{
    const char *slash = strrchr(self->made->path, '/'), *home = getenv("HOME");
    if (path && home && strncmp(path, "~/", 2) == 0)
        return arena_printf(self->memory, "%s%s", home, path + 1);
    if (!path || *path == '/' || !slash)
        return path;
    return arena_printf(self->memory, "%.*s/%s", (int)(slash - self->made->path), self->made->path,
                        path);
}

static bool refuse_unknown(const reading *self, const config_line *line)
{
    suggestion near = {.typed = line->name};
    for (size_t i = 0; i < COUNT_OF(own_settings); i++)
        suggestion_offer(&near, own_settings[i].name);
    for (host_role role = 0; role < HOST_ROLES; role++)
        self->made->options->offer(role, &near);
    return refuse(self, line->number, "there is no setting \"%s\"%s", line->name,
                  near.best ? arena_printf(self->memory, "; did you mean %s?", near.best) : "");
}

/* `host` is NULL for a line that is for all. */
static bool check_role_setting(const reading *self, const config_line *line,
                               const cluster_host *host)
{
    for (size_t i = 0; i < COUNT_OF(derived_settings); i++)
        if (strcmp(derived_settings[i].name, line->name) == 0)
            return refuse(self, line->number, "%s cannot be set here; %s", line->name,
                          derived_settings[i].instead);
    const role_options *options = self->made->options;
    const char *taker = NULL;
    for (host_role role = 0; role < HOST_ROLES; role++) {
        if (!options->takes(role, line->name))
            continue;
        if (!options->check(role, line->name, line->value, self->err))
            return error_context(self->err, "%s:%d: %s", self->made->path, line->number,
                                 line->name);
        if (!host || host->has[role])
            return true;
        taker = host_role_word(role);
    }
    return taker ? refuse(self, line->number, "%s is for the role %s, which [%s] does not have",
                          line->name, taker, host->name)
                 : refuse_unknown(self, line);
}

static bool check_setting(const reading *self, const config_line *line, const cluster_host *host)
{
    const struct own_setting *own = find_own(line->name);
    if (host && (own ? own->scope == FOR_ALL : strcmp(line->name, "insecure") == 0))
        return refuse(self, line->number, "%s is for the whole cluster; put it above the hosts",
                      line->name);
    if (!own)
        return check_role_setting(self, line, host);
    if (!host && own->scope == FOR_ONE)
        return refuse(self, line->number, "%s is for one host; put it under a [NAME]", line->name);
    return *line->value || refuse(self, line->number, "%s needs a value", line->name);
}

/* Letters, digits and `others`, but no dash or dot at the start. */
static bool is_word(const char *text, const char *others)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((uint8_t)*at) && !strchr(others, *at))
            return false;
    return *text && *text != '-' && *text != '.';
}

static bool read_roles(const reading *self, cluster_host *host)
{
    const config_line *line = find(&host->settings, "roles");
    host->has[HOST_AGENT] = !line;
    if (!line)
        return true;
    char *rest = arena_strdup(self->memory, line->value);
    bool has_any = false;
    for (const char *word; (word = strtok_r(rest, ", \t", &rest)); has_any = true) {
        const host_role role = host_role_named(word);
        if (role == HOST_ROLES)
            return refuse(self, line->number,
                          "there is no role \"%s\"; the roles are broker, agent and replicate",
                          word);
        host->has[role] = true;
    }
    return has_any || refuse(self, line->number, "roles needs a value");
}

static bool read_port(const reading *self, const cluster_host *host, const char *name, int last,
                      int *port)
{
    const config_line *line = find(&host->settings, name);
    if (!line)
        return true;
    char *end;
    const long number = strtol(line->value, &end, 10);
    *port = (int)number;
    return (!*end && number >= 1 && number <= last) ||
           refuse(self, line->number, "%s: \"%s\" is not a number from 1 to %d", name, line->value,
                  last);
}

static bool read_whereabouts(const reading *self, cluster_host *host)
{
    const config_line *destination = find(&host->settings, "host");
    const config_line *address = find(&host->settings, "address");
    host->destination = destination ? destination->value : host->name;
    if (destination && *host->destination == '-')
        return refuse(self, destination->number, "a host cannot start with a dash");
    const char *at = strrchr(host->destination, '@');
    host->address = address ? address->value : at ? at + 1 : host->destination;
    const config_line *cause = address ? address : destination;
    if (!is_word(host->address, "._-") || strcmp(host->address, "0.0.0.0") == 0)
        return refuse(self, cause ? cause->number : host->line,
                      "others cannot reach [%s] at \"%s\"; set address to an IPv4 address or a "
                      "host name, without a port",
                      host->name, host->address);

    const char *directory = value_or(&host->settings, "dir", DEFAULT_DIRECTORY);
    if (*directory == '~' && (directory[1] == '/' || !directory[1]))
        directory += 1 + strspn(directory + 1, "/");
    else if (*directory == '~')
        return refuse(self, find(&host->settings, "dir")->number,
                      "dir cannot start from another user's home; give the whole path");
    host->directory = *directory == '/' || strncmp(directory, "./", 2) == 0
                          ? directory
                          : arena_printf(self->memory, "./%s", directory);
    host->ssh = value_or(&host->settings, "ssh", DEFAULT_SSH);
    host->binary_path = local_path(self, value_or(&host->settings, "binary", NULL));

    host->port = DEFAULT_AGENT_PORT;
    if (!read_port(self, host, "port", LAST_PORT - AGENT_PORTS, &host->port))
        return false;
    host->broker_port = host->port + AGENT_PORTS;
    return read_port(self, host, "broker-port", LAST_PORT, &host->broker_port);
}

static bool read_host(const reading *self, cluster_host *host, const config_lines *for_all)
{
    if (!is_word(host->name, "._-") || strlen(host->name) > MAX_NAME_BYTES)
        return refuse(self, host->line,
                      "a name has up to %d letters, digits, dots, dashes and underscores; a user's "
                      "name goes in `host = USER@HOST`",
                      MAX_NAME_BYTES);
    if (!read_roles(self, host))
        return false;
    if (host->has[HOST_AGENT] && !agent_name_check(host->name, self->err))
        return error_context(self->err, "%s:%d", self->made->path, host->line);
    VECTOR_EACH (line, host->settings)
        if (!check_setting(self, line, host))
            return false;
    VECTOR_EACH (line, *for_all)
        if (!find(&host->settings, line->name))
            ARENA_PUSH(self->memory, host->settings, *line);
    return read_whereabouts(self, host);
}

static bool takes_port(const cluster_host *agent, int port)
{
    return agent->has[HOST_AGENT] && port >= agent->port && port < agent->port + AGENT_PORTS;
}

static bool share_ports(const cluster_host *a, const cluster_host *b)
{
    return (b->has[HOST_AGENT] && takes_port(a, b->port)) ||
           (b->has[HOST_BROKER] && (takes_port(a, b->broker_port) ||
                                    (a->has[HOST_BROKER] && a->broker_port == b->broker_port)));
}

static bool check_apart(const reading *self, const cluster_host *host, const cluster_host *earlier)
{
    if (strcmp(host->name, earlier->name) == 0)
        return refuse(self, host->line, "[%s] is already on line %d", host->name, earlier->line);
    if (net_is_loopback(host->address) != net_is_loopback(earlier->address))
        return refuse(self, host->line,
                      "[%s] at %s and [%s] at %s cannot reach each other; give each an address "
                      "that is not loopback",
                      host->name, host->address, earlier->name, earlier->address);
    if (strcmp(host->destination, earlier->destination) == 0 &&
        strcmp(host->ssh, earlier->ssh) == 0 && strcmp(host->directory, earlier->directory) == 0)
        return refuse(self, host->line, "[%s] is on the host of [%s], and needs a dir of its own",
                      host->name, earlier->name);
    if (strcmp(host->address, earlier->address) == 0 &&
        (share_ports(host, earlier) || share_ports(earlier, host)))
        return refuse(self, host->line,
                      "[%s] has the address of [%s], and needs a port that is at least 10 away",
                      host->name, earlier->name);
    return true;
}

static bool check_whole(const reading *self)
{
    size_t brokers = 0, agents = 0;
    const cluster_host *without_etcd = NULL;
    VECTOR_EACH (host, self->made->hosts) {
        for (const cluster_host *earlier = self->made->hosts.items; earlier < host; earlier++)
            if (!check_apart(self, host, earlier))
                return false;
        if (host->has[HOST_BROKER] && takes_port(host, host->broker_port))
            return refuse(self, find(&host->settings, "broker-port")->number,
                          "the agent of [%s] has the ports from %d to %d", host->name, host->port,
                          host->port + AGENT_PORTS - 1);
        brokers += host->has[HOST_BROKER];
        agents += host->has[HOST_AGENT];
        if (host->has[HOST_BROKER] && !find(&host->settings, "etcd"))
            without_etcd = host;
    }
    self->made->has_etcd = !without_etcd;
    if (brokers > 1 && without_etcd)
        return refuse(self, without_etcd->line,
                      "several brokers need `etcd = URL`, or each would keep a catalog of its own");
    if (!brokers || !agents)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER,
                         "%s: no host has the role %s; a host is a [NAME], and under it a line "
                         "such as `roles = broker, agent`",
                         self->made->path, brokers ? "agent" : "broker");
    return true;
}

/* The broker's options have checked that it is a truth value. */
static bool is_on(const config_line *flag)
{
    static const char *const off[] = {"false", "no", "off", "0"};
    for (size_t i = 0; flag && i < COUNT_OF(off); i++)
        if (strcasecmp(flag->value, off[i]) == 0)
            return false;
    return flag != NULL;
}

/* Those of bus.cluster are in bus.keys. */
static const char *default_keys_path(const char *path, arena *memory)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *dot = strrchr(name, '.');
    return arena_printf(memory, "%.*s.keys",
                        (int)((dot && dot > name ? dot : strchr(name, 0)) - path), path);
}

cluster *cluster_from(config_lines lines, const char *path, const role_options *options,
                      arena *memory, error *err)
{
    cluster *made = ARENA_NEW(memory, cluster);
    *made = (cluster){.path = path, .options = options};
    const reading self = {made, memory, err};
    config_lines for_all = {0};
    VECTOR_EACH (line, lines) {
        if (line->is_heading)
            ARENA_PUSH(memory, made->hosts,
                       (cluster_host){.name = line->name, .line = line->number});
        else if (made->hosts.count > 0)
            ARENA_PUSH(memory, made->hosts.items[made->hosts.count - 1].settings, *line);
        else if (check_setting(&self, line, NULL))
            ARENA_PUSH(memory, for_all, *line);
        else
            return NULL;
    }
    VECTOR_EACH (host, made->hosts)
        if (!read_host(&self, host, &for_all))
            return NULL;
    made->script_path = local_path(&self, value_or(&for_all, "sql", NULL));
    const config_line *keys = find(&for_all, "keys");
    if (keys)
        made->keys_path = local_path(&self, keys->value);
    else if (!is_on(find(&for_all, "insecure")))
        made->keys_path = default_keys_path(path, memory);
    return check_whole(&self) ? made : NULL;
}

const char *cluster_role_url(const cluster_host *host, host_role role, arena *memory)
{
    if (role == HOST_REPLICATOR)
        return "";
    return arena_printf(memory, "tcp://%s:%d", host->address,
                        role == HOST_BROKER ? host->broker_port : host->port);
}

/* A host's own name often leads to loopback there, so only a numeric address is bound as it is. */
static const char *default_listen(const cluster_host *host)
{
    const bool is_numeric = inet_pton(AF_INET, host->address, &(struct in_addr){0}) == 1;
    return is_numeric || net_is_loopback(host->address) ? host->address : "0.0.0.0";
}

static void append_brokers(const cluster *self, arena *memory, buffer *out)
{
    const char *before = "broker = ";
    VECTOR_EACH (host, self->hosts)
        if (host->has[HOST_BROKER]) {
            buffer_printf(out, "%s%s", before, cluster_role_url(host, HOST_BROKER, memory));
            before = ",";
        }
    buffer_append_char(out, '\n');
}

bool cluster_passes_on(const cluster *self, host_role role, const char *name)
{
    return !find_own(name) && self->options->takes(role, name);
}

void cluster_role_config(const cluster *self, const cluster_host *host, host_role role,
                         arena *memory, buffer *out)
{
    if (role != HOST_BROKER) {
        buffer_printf(out, "name = %s\n", host->name);
        append_brokers(self, memory, out);
    }
    if (role != HOST_REPLICATOR) {
        buffer_printf(out, "dir = %s\nport = %d\n", host_role_word(role),
                      role == HOST_BROKER ? host->broker_port : host->port);
        if (!find(&host->settings, "listen"))
            buffer_printf(out, "listen = %s\n", default_listen(host));
    }
    if (self->keys_path)
        buffer_append_string(out, HOST_KEYS_SETTING);
    if (self->options->takes(role, "advertise"))
        buffer_printf(out, "advertise = %s\n", host->address);
    VECTOR_EACH (line, host->settings)
        if (cluster_passes_on(self, role, line->name))
            buffer_printf(out, "%s = %s\n", line->name, line->written);
}
