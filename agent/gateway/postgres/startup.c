/* A client's first packets: requests for encryption, a request to cancel, or a session's start. */
#include <ctype.h>

#include "agent/gateway/access.h"
#include "agent/gateway/postgres/stages.h"
#include "base/value_text.h"

#define PROTOCOL_MAJOR 3
#define EXTENSION_PREFIX "_pq_."

/* What stands in place of a version. */
enum { REQUEST_CANCEL = 80877102, REQUEST_TLS = 80877103, REQUEST_GSS = 80877104 };

static bool read_packet(message_body *body, arena *memory, startup_packet *out, error *err)
{
    for (slice name; (name = body_string(body)).size > 0;) {
        const slice text = body_string(body);
        if (!check_encoding(name, err) || !check_encoding(text, err))
            return false;
        if (slice_is(name, "user"))
            out->user = text.data;
        else if (slice_is(name, "database"))
            out->database = text.data;
        else if (slice_is(name, "options"))
            out->options = text.data;
        else if (slice_is(name, "replication"))
            out->replication = text.data;
        else if (strncmp(name.data, EXTENSION_PREFIX, strlen(EXTENSION_PREFIX)) == 0)
            ARENA_PUSH(memory, out->extensions, name.data);
        else
            ARENA_PUSH(memory, out->settings, (startup_parameter){name.data, text.data});
    }
    return body_finish(body, err) || error_context(err, "invalid startup packet");
}

static bool check_packet(const startup_packet *packet, arena *memory, error *err)
{
    if (!*packet->user)
        return error_set(err, SQLSTATE_BAD_LOGIN, "no user name specified in startup packet");
    value replicates;
    if (!value_parse(TYPE(TYPE_BOOLEAN), slice_of(packet->replication), memory, &replicates, err) ||
        replicates.as_bool)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "replication connections are not supported; follow a table with "
                         "SELECT ... EMIT CHANGES");
    return true;
}

/* Spaces part the words, unless a backslash comes before them. NULL after the last. */
static char *next_word(const char **rest, arena *memory)
{
    const char *at = *rest;
    while (isspace((unsigned char)*at))
        at++;
    if (!*at)
        return NULL;
    buffer word = {0};
    for (; *at && !isspace((unsigned char)*at); at++) {
        at += *at == '\\' && at[1];
        buffer_append_char(&word, *at);
    }
    *rest = at;
    char *copy = arena_strndup(memory, word.data, word.size);
    buffer_free(&word);
    return copy;
}

/* As in PGOPTIONS: "-c name=value", "-cname=value" or "--name=value". */
static bool apply_options(session *target, const char *options, arena *memory, error *err)
{
    for (char *word; (word = next_word(&options, memory));) {
        char *name = NULL;
        if (strcmp(word, "-c") == 0)
            name = next_word(&options, memory);
        else if (strncmp(word, "-c", 2) == 0 || strncmp(word, "--", 2) == 0)
            name = word + 2;
        char *equals = name ? strchr(name, '=') : NULL;
        if (!equals)
            return error_set(err, SQLSTATE_SYNTAX,
                             "invalid option \"%s\" in startup packet; write -c name=value",
                             name ? name : word);
        *equals = '\0';
        for (char *dash; (dash = strchr(name, '-'));)
            *dash = '_';
        if (!session_configure(target, name, equals + 1, err))
            return false;
    }
    return true;
}

static bool open_session(conversation *self, const startup_packet *packet, uint64_t user_id,
                         arena *memory, error *err)
{
    if (!gateway_check_serving(self->door, err) ||
        (self->host.admit && !self->host.admit(self->host.context, err)))
        return false;
    self->session = session_new(self->door, user_id, packet->user,
                                *packet->database ? packet->database : packet->user,
                                self->key.process_id, put_notice, self);
    const char *level = self->door->default_isolation;
    if (level && !session_configure(self->session, "default_transaction_isolation", level, err))
        return false;
    if (!apply_options(self->session, packet->options, memory, err))
        return false;
    VECTOR_EACH (each, packet->settings)
        if (!session_configure(self->session, each->name, each->value, err))
            return false;
    return true;
}

/* Tells a newer client to make do with 3.0, and with none of its extensions. */
static void put_negotiation(buffer *out, const startup_packet *packet)
{
    const size_t start = message_begin(out, SERVER_NEGOTIATE_VERSION);
    big_endian_append(out, 4, PROTOCOL_MAJOR << 16);
    big_endian_append(out, 4, (int64_t)packet->extensions.count);
    VECTOR_EACH (each, packet->extensions)
        message_add_string(out, *each);
    message_end(out, start);
}

static void put_key(buffer *out, backend_key key)
{
    const size_t start = message_begin(out, SERVER_BACKEND_KEY);
    big_endian_append(out, 4, key.process_id);
    big_endian_append(out, 4, key.secret);
    message_end(out, start);
}

bool startup_finish(conversation *self, const startup_packet *packet, uint64_t user_id, error *err)
{
    put_authentication(output_of(self), AUTHENTICATION_OK, slice_of(""));
    arena *memory = arena_new();
    self->has_started = open_session(self, packet, user_id, memory, err);
    arena_destroy(&memory);
    if (!self->has_started)
        return false;
    put_setting_changes(self);
    put_key(output_of(self), self->key);
    put_ready(self);
    return true;
}

static bool start_session(conversation *self, uint32_t version, message_body *body, error *err)
{
    const uint32_t major = version >> 16, minor = version & 0xffff;
    if (major != PROTOCOL_MAJOR)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "unsupported frontend protocol %u.%u: server supports 3.0", major, minor);
    arena *memory = fresh_scratch(self);
    /* A login outlasts the input. */
    body->rest.data = arena_copy(memory, body->rest.data, body->rest.size);
    startup_packet packet = {.user = "", .database = "", .options = "", .replication = "off"};
    if (!read_packet(body, memory, &packet, err) || !check_packet(&packet, memory, err))
        return false;
    if (minor > 0 || packet.extensions.count > 0)
        put_negotiation(output_of(self), &packet);
    if (self->host.start_tls && !self->has_asked_for_tls)
        return error_set(err, SQLSTATE_BAD_LOGIN,
                         "this port needs TLS; connect with sslmode=verify-full, and the cluster's "
                         "ca.crt as sslrootcert");
    if (!access_needs_login(self->door))
        return startup_finish(self, &packet, USER_CLUSTER, err);
    /* Without a catalog it would call every password wrong. */
    if (self->door->home->catalog->version == 0)
        return error_set(err, SQLSTATE_UNAVAILABLE, "this agent is starting");
    login_begin(self, &packet);
    return true;
}

/* It gets no answer, so that nothing tells a right key from a wrong one. */
static void pass_cancel_on(conversation *self, message_body *body)
{
    backend_key key;
    key.process_id = body_int32(body);
    key.secret = body_int32(body);
    error ignored;
    if (body_finish(body, &ignored) && self->host.cancel)
        self->host.cancel(self->host.context, key);
    self->stage = STAGE_ENDED;
}

static bool start_tls(conversation *self, error *err)
{
    /* Anybody on the way may have added these, which would pass for encrypted. */
    if (queue_slice(&self->input).size > 0)
        return error_set(err, SQLSTATE_PROTOCOL, "unencrypted data followed the request for TLS");
    buffer_append_char(output_of(self), 'S');
    self->binding = self->host.start_tls(self->host.context);
    return true;
}

static bool take_packet(conversation *self, message_body *body, error *err)
{
    const uint32_t code = (uint32_t)body_int32(body);
    if (code == REQUEST_CANCEL) {
        pass_cancel_on(self, body);
        return true;
    }
    bool *has_asked = code == REQUEST_TLS   ? &self->has_asked_for_tls
                      : code == REQUEST_GSS ? &self->has_asked_for_gss
                                            : NULL;
    if (!has_asked || *has_asked)
        return start_session(self, code, body, err);
    *has_asked = true;
    if (code == REQUEST_TLS && self->host.start_tls)
        return start_tls(self, err);
    buffer_append_char(output_of(self), 'N');
    return true;
}

conversation_need step_startup(conversation *self)
{
    const slice input = queue_slice(&self->input);
    if (input.size < LENGTH_BYTES)
        return NEEDS_INPUT;
    const size_t size = big_endian_get(input.data, LENGTH_BYTES);
    error err;
    if (size < LENGTH_BYTES + sizeof(int32_t) || size > MAX_STARTUP_BYTES) {
        error_fill(&err, SQLSTATE_PROTOCOL,
                   "invalid length of startup packet; this port speaks PostgreSQL's protocol, "
                   "in which TLS starts only after an SSLRequest");
        fail_connection(self, &err);
        return NEEDS_NOTHING;
    }
    if (input.size < size)
        return NEEDS_INPUT;
    self->input.taken += size;
    message_body body = {.rest = {input.data + LENGTH_BYTES, size - LENGTH_BYTES}};
    if (!take_packet(self, &body, &err))
        fail_connection(self, &err);
    return NEEDS_TURN;
}
