/* A session's life, and what its settings mean for its client. */
#include <float.h>
#include <math.h>

#include "agent/gateway/local_request.h"
#include "agent/gateway/session/facts.h"
#include "agent/gateway/session/state.h"
#include "base/value_text.h"

session *session_new(gateway *door, uint64_t user_id, const char *user, const char *database,
                     int32_t process_id, notice_handler *on_notice, void *context)
{
    arena *memory = arena_new();
    session *self = ARENA_NEW(memory, session);
    const user_entry *known = users_find_id(&door->home->catalog->users, user_id);
    *self = (session){
        .door = door,
        .memory = memory,
        .peer = local_peer(door, memory),
        .user_id = user_id,
        .user = slice_printable(slice_of(known ? known->name : user), MAX_NAME_BYTES, memory),
        .database = slice_printable(slice_of(database), MAX_NAME_BYTES, memory),
        .process_id = process_id,
        .on_notice = on_notice,
        .context = context,
        .deadline_us = DEADLINE_NEVER};
    return self;
}

void session_destroy(session **self)
{
    session *it = *self;
    if (!it)
        return;
    it->running = NULL;
    portals_close(it, 0, NULL);
    session_deallocate_all(it);
    session_deallocate(it, "");
    block_forget(it);
    local_peer_forget(it->door, it->peer);
    settings_free(&it->config);
    VECTOR_FREE(it->portals);
    VECTOR_FREE(it->statements);
    arena_destroy(&(arena *){it->memory});
    *self = NULL;
}

slice session_peer(const session *self)
{
    return self->peer;
}

uint64_t session_user(const session *self)
{
    return self->user_id;
}

int64_t session_deadline(const session *self)
{
    return self->running ? MIN(self->deadline_us, self->timeout_at_us) : self->deadline_us;
}

void session_cancel(session *self)
{
    if (!self->running)
        return;
    self->is_cancelled = true;
    self->deadline_us = DEADLINE_NOW;
}

bool check_not_stopped(stop_reason reason, error *err)
{
    return reason == NOT_STOPPED ||
           error_set(err, SQLSTATE_CANCELED, "canceling statement due to %s",
                     reason == STOPPED_BY_USER ? "user request" : "statement timeout");
}

int64_t session_timeout_at(const session *self)
{
    const int64_t timeout_us = self->config.timeout_us;
    return timeout_us ? clock_steady_us(self->door->host->clock) + timeout_us : DEADLINE_NEVER;
}

void session_notify(const session *self, const char *severity, const error *notice)
{
    const char *least = settings_get(&self->config, "client_min_messages");
    if (strcmp(least, "error") != 0 &&
        (strcmp(least, "warning") != 0 || strcmp(severity, "WARNING") == 0))
        self->on_notice(self->context, severity, notice);
}

bool session_configure(session *self, const char *name, const char *text, error *err)
{
    return settings_configure(&self->config, name, text, err);
}

bool session_next_report(session *self, const char **name, const char **text)
{
    const setting *changed = settings_next_report(&self->config);
    if (!changed)
        return false;
    *name = changed->name;
    *text = strcmp(*name, "session_authorization") == 0 ? self->user
                                                        : settings_get(&self->config, *name);
    return true;
}

void session_format(const session *self, sql_type type, const value *item, buffer *out)
{
    const settings *config = &self->config;
    if (config->dropped_digits > 0 && type_layout(type.id) == LAYOUT_FLOAT &&
        isfinite(item->as_float)) {
        const int digits = (type.id == TYPE_REAL ? FLT_DIG : DBL_DIG) + 1 - config->dropped_digits;
        buffer_printf(out, "%.*g", MAX(digits, 1), item->as_float);
        return;
    }
    const time_zone *before = time_zone_use(config->zone);
    value_format(type.id, item, out);
    time_zone_use(before);
}

bool session_parse(const session *self, sql_type type, slice text, arena *memory, value *out,
                   error *err)
{
    const time_zone *before = time_zone_use(self->config.zone);
    const bool ok = value_parse(type, text, memory, out, err);
    time_zone_use(before);
    return ok;
}

static void add_transaction_facts(const session *self, session_facts *facts, arena *memory)
{
    const transaction_modes modes = transaction_modes_of(self->door, self->peer);
    const char *level = modes.isolation
                            ? isolation_level_name(modes.isolation)
                            : settings_get(&self->config, "default_transaction_isolation");
    const bool is_read_only =
        modes.access ? modes.access == ACCESS_READ_ONLY : self->config.is_read_only;
    ARENA_PUSH(memory, facts->settings, (named_setting){"transaction_isolation", level});
    ARENA_PUSH(memory, facts->settings,
               (named_setting){"transaction_read_only", is_read_only ? "on" : "off"});
}

session_facts *session_facts_of(const session *self, arena *memory)
{
    session_facts *facts = facts_new(self->user, self->database, self->process_id, memory);
    add_transaction_facts(self, facts, memory);
    VECTOR_EACH (each, self->config.entries)
        ARENA_PUSH(memory, facts->settings,
                   (named_setting){each->name, settings_get(&self->config, each->name)});
    return facts;
}

parameters session_parameters(const session *self, const signature *shape, const value *values,
                              arena *memory)
{
    return (parameters){.types = shape->parameter_types,
                        .values = values,
                        .count = shape->parameter_count,
                        .now_us = clock_wall_us(self->door->host->clock),
                        .zone = self->config.zone,
                        .user_id = self->user_id,
                        .session = session_facts_of(self, memory)};
}
