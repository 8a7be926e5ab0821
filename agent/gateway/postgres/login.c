/* Between the startup packet and the session: SASL, with SCRAM-SHA-256. */
#include "agent/gateway/access.h"
#include "agent/gateway/postgres/stages.h"
#include "base/scram_exchange.h"

struct login {
    arena *memory; /* holds the login itself, and its packet */
    startup_packet packet;
    uint64_t user_id;
    scram_exchange exchange;
    bool has_challenged;
    buffer answer;
};

void put_authentication(buffer *out, authentication_kind kind, slice data)
{
    const size_t start = message_begin(out, SERVER_AUTHENTICATION);
    big_endian_append(out, 4, kind);
    buffer_append(out, data.data, data.size);
    message_end(out, start);
}

void login_begin(conversation *self, const startup_packet *packet)
{
    login *made = self->login = ARENA_NEW(self->scratch, login);
    *made = (login){self->scratch, *packet, .exchange.binding = self->binding};
    self->scratch = NULL;
    made->exchange.verifier = access_verifier(self->door, packet->user, &made->user_id);
    for (size_t at = 0; at < SCRAM_NONCE_BYTES; at += sizeof(uint64_t)) {
        const uint64_t number = clock_random(self->door->host->clock);
        memcpy(made->exchange.nonce + at, &number, MIN(sizeof number, SCRAM_NONCE_BYTES - at));
    }
    if (self->binding.size > 0)
        message_add_string(&made->answer, SCRAM_MECHANISM_BOUND);
    message_add_string(&made->answer, SCRAM_MECHANISM);
    message_add_string(&made->answer, "");
    put_authentication(output_of(self), AUTHENTICATION_SASL, buffer_slice(&made->answer));
    self->stage = STAGE_LOGIN;
}

void login_destroy(login **self)
{
    login *it = *self;
    if (!it)
        return;
    scram_exchange_free(&it->exchange);
    buffer_free(&it->answer);
    arena_destroy(&(arena *){it->memory});
    *self = NULL;
}

static bool take_first(conversation *self, message_body *body, error *err)
{
    login *state = self->login;
    const slice mechanism = body_string(body);
    const slice message = body_bytes(body, (uint32_t)body_int32(body));
    if (!body_finish(body, err) ||
        !scram_exchange_start(&state->exchange, mechanism, message, &state->answer, err))
        return false;
    put_authentication(output_of(self), AUTHENTICATION_SASL_CONTINUE, buffer_slice(&state->answer));
    state->has_challenged = true;
    return true;
}

/* The password may have been changed, or the user dropped, since the challenge. */
static bool is_still_valid(const conversation *self)
{
    const login *state = self->login;
    uint64_t user_id;
    const scram_verifier now = access_verifier(self->door, state->packet.user, &user_id);
    return user_id == state->user_id &&
           scram_keys_equal(&now.stored_key, &state->exchange.verifier.stored_key);
}

static bool take_last(conversation *self, const message_body *body, error *err)
{
    login *state = self->login;
    const bool is_proven = scram_exchange_finish(&state->exchange, body->rest, &state->answer, err);
    if (!is_proven && !error_is(err, SQLSTATE_BAD_PASSWORD))
        return false;
    if (!is_proven || !is_still_valid(self))
        return error_set(
            err, SQLSTATE_BAD_PASSWORD, "password authentication failed for user \"%s\"",
            slice_printable(slice_of(state->packet.user), MAX_NAME_BYTES, state->memory));
    put_authentication(output_of(self), AUTHENTICATION_SASL_FINAL, buffer_slice(&state->answer));
    const bool has_started = startup_finish(self, &state->packet, state->user_id, err);
    login_destroy(&self->login);
    return has_started;
}

conversation_need step_login(conversation *self)
{
    const slice input = queue_slice(&self->input);
    if (input.size < HEADER_BYTES)
        return NEEDS_INPUT;
    const size_t size = big_endian_get(input.data + 1, LENGTH_BYTES);
    error err;
    if (input.data[0] != CLIENT_SASL || size < LENGTH_BYTES || size > MAX_STARTUP_BYTES) {
        error_fill(&err, SQLSTATE_PROTOCOL, "expected a SASL response, for " SCRAM_MECHANISM);
        fail_connection(self, &err);
        return NEEDS_NOTHING;
    }
    if (input.size < 1 + size)
        return NEEDS_INPUT;
    self->input.taken += 1 + size;
    message_body body = {.rest = {input.data + HEADER_BYTES, size - LENGTH_BYTES}};
    self->login->answer.size = 0;
    if (!(self->login->has_challenged ? take_last(self, &body, &err)
                                      : take_first(self, &body, &err)))
        fail_connection(self, &err);
    return NEEDS_TURN;
}
