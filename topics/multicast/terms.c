#include "topics/multicast/terms.h"

static const char *const state_names[] = {[LISTENER_JOINING] = "joining",
                                          [LISTENER_MULTICAST] = "multicast",
                                          [LISTENER_FALLBACK] = "fallback",
                                          [LISTENER_LOCAL] = "local",
                                          [LISTENER_GONE] = "gone"};

const char *listener_state_name(listener_state state)
{
    return state_names[state];
}

void terms_copy_text(char *field, size_t field_bytes, const char *text)
{
    size_t size = strnlen(text, field_bytes - 1);
    while (size > 0 && ((uint8_t)text[size] & 0xc0) == 0x80)
        size--;
    memcpy(field, text, size);
    field[size] = '\0';
}

void listener_report_pack(const listener_report *self, map_writer *request)
{
    pack_uint(map_key(request, "listener"), self->id);
    pack_string(map_key(request, "name"), self->name);
    pack_string(map_key(request, "state"), listener_state_name(self->state));
    pack_bool(map_key(request, "tuned"), self->is_tuned);
    if (self->reason[0])
        pack_string(map_key(request, "reason"), self->reason);
    pack_int(map_key(request, "fallbacks"), self->fallbacks);
    pack_int(map_key(request, "repairs"), self->repairs);
}

bool listener_report_read(map_reader *request, listener_report *out)
{
    *out = (listener_report){.id = map_uint(request, "listener")};
    TERMS_SET(out->name, map_string_or(request, "name", ""));
    TERMS_SET(out->reason, map_string_or(request, "reason", ""));
    out->is_tuned = map_flag(request, "tuned");
    out->fallbacks = map_int_or(request, "fallbacks", 0);
    out->repairs = map_int_or(request, "repairs", 0);
    const char *state = map_string(request, "state");
    if (request->failed)
        return false;
    for (out->state = LISTENER_JOINING; out->state <= LISTENER_GONE; out->state++)
        if (strcmp(state, state_names[out->state]) == 0)
            return true;
    return error_set(request->err, SQLSTATE_PROTOCOL,
                     "\"state\" must be joining, multicast, fallback, local or gone");
}

void multicast_offer_pack(const multicast_offer *self, map_writer *answer)
{
    if (self->kind == OFFER_REFUSED)
        pack_string(map_key(answer, "refusal"), self->refusal);
    if (self->kind != OFFER_MADE)
        return;
    pack_string(map_key(answer, "group"), net_group_format(self->group.address).text);
    pack_int(map_key(answer, "port"), self->group.port);
    pack_string(map_key(answer, "source"), net_group_format(self->group.source).text);
    pack_int(map_key(answer, "rate"), self->group.rate_bytes);
    pack_int(map_key(answer, "window_ms"), self->group.window_ms);
    pack_int(map_key(answer, "hops"), self->group.hops);
    pack_bytes(map_key(answer, "key"), (slice){(const char *)&self->key, sizeof self->key});
    pack_uint(map_key(answer, "next"), self->next);
    pack_int(map_key(answer, "listeners"), self->listeners);
}

bool multicast_offer_read(map_reader *answer, multicast_offer *out)
{
    *out = (multicast_offer){.kind = OFFER_NONE};
    if (map_has(answer, "refusal")) {
        out->kind = OFFER_REFUSED;
        TERMS_SET(out->refusal, map_string_or(answer, "refusal", ""));
    }
    if (out->kind == OFFER_REFUSED || !map_has(answer, "group"))
        return !answer->failed;
    out->kind = OFFER_MADE;
    const char *group = map_string(answer, "group"), *source = map_string(answer, "source");
    out->group.port = map_int(answer, "port");
    out->group.rate_bytes = map_int(answer, "rate");
    out->group.window_ms = map_int(answer, "window_ms");
    out->group.hops = map_int(answer, "hops");
    out->next = map_uint(answer, "next");
    out->listeners = map_int(answer, "listeners");
    const slice key = map_bytes(answer, "key");
    if (answer->failed)
        return false;
    if (key.size != sizeof out->key || !net_group_parse(group, &out->group.address) ||
        !net_group_parse(source, &out->group.source))
        return error_set(answer->err, SQLSTATE_PROTOCOL, "the offer of multicast is malformed");
    memcpy(&out->key, key.data, key.size);
    return net_group_check(&out->group, answer->err);
}
