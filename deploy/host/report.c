#include "deploy/host/report.h"

#include "base/keys.h"
#include "deploy/files.h"

void report_describe_host(buffer *out)
{
    arena *memory = arena_new();
    slice applied, config;
    error ignored;
    buffer_printf(out, "@binary %s\n", file_digest(HOST_BINARY, memory));
    buffer_printf(out, "@keys %s\n", file_digest(HOST_KEYS "/" KEY_FILE_CLUSTER_PUBLIC, memory));
    if (host_has_data() && file_load(HOST_APPLIED, memory, &applied, &ignored))
        buffer_printf(out, "@applied %s\n", applied.data);
    for (host_role role = 0; role < HOST_ROLES; role++) {
        const role_state state = host_role_state(role);
        buffer_printf(out, "@%s %s %d %d %d %d %s\n", host_role_word(role),
                      role_phase_word(state.phase), state.pid, state.restarts,
                      host_role_has_data(role), host_role_has_served(role), state.config_digest);
        if (state.keeper && file_load(host_config_path(role, memory), memory, &config, &ignored))
            buffer_append_string(out, strstr(config.data, "\n" HOST_KEYS_SETTING) ? "@keyed\n"
                                                                                  : "@open\n");
    }
    arena_destroy(&memory);
}

void report_describe_troubles(const trouble_list *troubles, buffer *out)
{
    VECTOR_EACH (each, *troubles)
        buffer_printf(out, "@trouble %d %s %.*s\n", each->kind, each->agent,
                      (int)strcspn(each->text, "\n"), each->text);
}

/* Up to the next space, so that it may be empty. */
static const char *next_word(char **rest)
{
    return *rest ? strsep(rest, " ") : "";
}

static int next_number(char **rest)
{
    return (int)strtol(next_word(rest), NULL, 10);
}

static void parse_role(char *rest, role_report *out)
{
    const char *word = next_word(&rest);
    for (role_phase phase = 0; phase < ROLE_PHASES; phase++)
        if (strcmp(role_phase_word(phase), word) == 0)
            out->phase = phase;
    out->pid = next_number(&rest);
    out->restarts = next_number(&rest);
    out->has_data = next_number(&rest);
    out->has_served = next_number(&rest);
    out->config_digest = next_word(&rest);
}

static trouble parse_trouble(char *rest)
{
    trouble found = {.kind = next_number(&rest)};
    found.agent = next_word(&rest);
    found.text = rest ? rest : "";
    return found;
}

host_report report_parse(slice text, arena *memory)
{
    host_report self = {.binary_digest = "", .keys_digest = "", .applied_digest = ""};
    for (host_role role = 0; role < HOST_ROLES; role++)
        self.roles[role] = (role_report){.config_digest = ""};
    char *lines = arena_strndup(memory, text.data, text.size);
    for (char *rest; (rest = strtok_r(lines, "\r\n", &lines));) {
        const char *key = next_word(&rest);
        if (strcmp(key, REPORT_REACHED) == 0)
            self.is_reached = true;
        else if (strcmp(key, "@binary") == 0)
            self.binary_digest = next_word(&rest);
        else if (strcmp(key, "@keys") == 0)
            self.keys_digest = next_word(&rest);
        else if (strcmp(key, "@keyed") == 0)
            self.runs_with_keys = true;
        else if (strcmp(key, "@open") == 0)
            self.runs_without_keys = true;
        else if (strcmp(key, "@applied") == 0)
            self.applied_digest = next_word(&rest);
        else if (strcmp(key, "@trouble") == 0)
            ARENA_PUSH(memory, self.troubles, parse_trouble(rest));
        else if (*key == '@' && host_role_named(key + 1) != HOST_ROLES)
            parse_role(rest, &self.roles[host_role_named(key + 1)]);
    }
    return self;
}
