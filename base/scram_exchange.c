#include "base/scram_exchange.h"

#include "base/scan.h"

#define BOUND_FLAG "p=tls-server-end-point"

void scram_exchange_free(scram_exchange *self)
{
    buffer_free(&self->expected);
    buffer_free(&self->transcript);
}

static bool is_not_comma(char c)
{
    return c != ',';
}

static bool is_nonce_character(char c)
{
    return c > ' ' && c <= '~' && c != ',';
}

static bool take_name(scanner *text, char name)
{
    return scan_take(text, name) && scan_take(text, '=');
}

static bool malformed(const char *part, error *err)
{
    return error_set(err, SQLSTATE_PROTOCOL, "malformed SCRAM message: expected %s", part);
}

/* "y" says that the client could bind, and saw no offer. If we made one, somebody removed it. */
static bool check_binding_flag(const scram_exchange *self, slice flag, bool is_bound, error *err)
{
    if (is_bound)
        return slice_is(flag, BOUND_FLAG) || malformed(BOUND_FLAG, err);
    if (slice_is(flag, "y") && self->binding.size > 0)
        return error_set(err, SQLSTATE_BAD_LOGIN,
                         "the client did not hear the server's offer of channel binding");
    return slice_is(flag, "n") || slice_is(flag, "y") || malformed("no channel binding", err);
}

static void expect_binding(scram_exchange *self, slice header, bool is_bound)
{
    buffer bytes = {0};
    buffer_append(&bytes, header.data, header.size);
    if (is_bound)
        buffer_append(&bytes, self->binding.data, self->binding.size);
    buffer_append_string(&self->expected, "c=");
    base64_append(&self->expected, bytes.data, bytes.size);
    buffer_append_char(&self->expected, ',');
    buffer_free(&bytes);
}

static void challenge(scram_exchange *self, slice client_nonce, buffer *out)
{
    const size_t start = out->size;
    buffer_printf(out, "r=%.*s", SLICE_ARGS(client_nonce));
    base64_append(out, self->nonce, sizeof self->nonce);
    buffer_append(&self->expected, out->data + start, out->size - start);
    buffer_append_char(&self->expected, ',');
    buffer_append_string(out, ",s=");
    base64_append(out, self->verifier.salt, self->verifier.salt_bytes);
    buffer_printf(out, ",i=%u", (unsigned)self->verifier.iterations);
    buffer_append_char(&self->transcript, ',');
    buffer_append(&self->transcript, out->data + start, out->size - start);
    buffer_append_char(&self->transcript, ',');
}

bool scram_exchange_start(scram_exchange *self, slice mechanism, slice message, buffer *out,
                          error *err)
{
    const bool is_bound = self->binding.size > 0 && slice_is(mechanism, SCRAM_MECHANISM_BOUND);
    if (!is_bound && !slice_is(mechanism, SCRAM_MECHANISM))
        return error_set(err, SQLSTATE_PROTOCOL,
                         "the client chose a mechanism that was not offered");
    scanner text = scan_start(message);
    if (!check_binding_flag(self, scan_while(&text, is_not_comma), is_bound, err))
        return false;
    for (int commas = 0; commas < 2; commas++)
        if (!scan_take(&text, ','))
            return malformed("no authorization identity", err);
    const slice header = {message.data, (size_t)(text.at - message.data)};

    /* The user is the one in the startup packet, whatever stands here. */
    if (!take_name(&text, 'n'))
        return malformed("a user name", err);
    scan_while(&text, is_not_comma);
    if (!scan_take(&text, ',') || !take_name(&text, 'r'))
        return malformed("a nonce", err);
    const slice nonce = scan_while(&text, is_nonce_character);
    if (nonce.size == 0 || (!scan_done(&text) && !scan_take(&text, ',')))
        return malformed("a nonce", err);

    expect_binding(self, header, is_bound);
    buffer_append(&self->transcript, message.data + header.size, message.size - header.size);
    challenge(self, nonce, out);
    return true;
}

/* The proof is the last attribute. Gives where its comma is, or 0. */
static size_t read_proof(slice message, scram_key *out)
{
    const char *comma = memrchr(message.data, ',', message.size);
    scanner text = {comma ? comma + 1 : message.data, message.data + message.size};
    buffer bytes = {0};
    const bool ok = comma && take_name(&text, 'p') &&
                    base64_decode(scan_while(&text, is_not_comma), &bytes) &&
                    bytes.size == SCRAM_KEY_BYTES;
    if (ok)
        memcpy(out->bytes, bytes.data, SCRAM_KEY_BYTES);
    buffer_free(&bytes);
    return ok ? (size_t)(comma - message.data) : 0;
}

bool scram_exchange_finish(scram_exchange *self, slice message, buffer *out, error *err)
{
    ASSERT(self->expected.size > 0);
    scram_key client_key;
    const size_t signed_bytes = read_proof(message, &client_key);
    if (signed_bytes == 0)
        return malformed("a proof", err);
    if (!slice_equal((slice){message.data, MIN(message.size, self->expected.size)},
                     buffer_slice(&self->expected)))
        return error_set(err, SQLSTATE_BAD_LOGIN,
                         "the SCRAM nonce or channel binding is not this connection's; a proxy "
                         "that has a certificate of its own would cause that");
    buffer_append(&self->transcript, message.data, signed_bytes);
    const slice transcript = buffer_slice(&self->transcript);
    const scram_key mask = scram_sign(&self->verifier.stored_key, transcript);
    for (size_t at = 0; at < SCRAM_KEY_BYTES; at++)
        client_key.bytes[at] ^= mask.bytes[at];
    const scram_key hashed = scram_hash((slice){(const char *)client_key.bytes, SCRAM_KEY_BYTES});
    if (!scram_keys_equal(&hashed, &self->verifier.stored_key))
        return error_set(err, SQLSTATE_BAD_PASSWORD, "password authentication failed");
    buffer_append_string(out, "v=");
    base64_append(out, scram_sign(&self->verifier.server_key, transcript).bytes, SCRAM_KEY_BYTES);
    return true;
}
