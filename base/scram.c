#include "base/scram.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <utf8proc.h>

#include "base/scan.h"

/* A login by HTTP runs them all on the agent's thread. */
#define MAX_ITERATIONS 100000

void base64_append(buffer *out, const void *data, size_t size)
{
    uint8_t *room = (uint8_t *)buffer_reserve(out, (size + 2) / 3 * 4 + 1);
    out->size += EVP_EncodeBlock(room, data, (int)size);
}

static bool is_base64_digit(char c)
{
    return is_letter(c) || is_digit(c) || c == '+' || c == '/';
}

bool base64_decode(slice text, buffer *out)
{
    size_t digits = 0;
    while (digits < text.size && is_base64_digit(text.data[digits]))
        digits++;
    const size_t padding = text.size - digits;
    if (text.size == 0 || text.size % 4 != 0 || padding > 2 ||
        memcmp(text.data + digits, "==", padding) != 0)
        return false;
    uint8_t *room = (uint8_t *)buffer_reserve(out, text.size);
    out->size += EVP_DecodeBlock(room, (const uint8_t *)text.data, (int)text.size) - padding;
    return true;
}

scram_key scram_hash(slice data)
{
    scram_key result;
    ASSERT(SHA256((const uint8_t *)data.data, data.size, result.bytes));
    return result;
}

scram_key scram_sign(const scram_key *key, slice data)
{
    scram_key result;
    ASSERT(HMAC(EVP_sha256(), key->bytes, SCRAM_KEY_BYTES, (const uint8_t *)data.data, data.size,
                result.bytes, NULL));
    return result;
}

bool scram_keys_equal(const scram_key *a, const scram_key *b)
{
    return CRYPTO_memcmp(a->bytes, b->bytes, SCRAM_KEY_BYTES) == 0;
}

/* Some clients apply SASLprep and others do not, so a password must be one that it leaves alone. */
static bool is_normal(const char *password)
{
    utf8proc_uint8_t *mapped = NULL;
    const bool is_same = utf8proc_map((const utf8proc_uint8_t *)password, 0, &mapped,
                                      UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                                          UTF8PROC_COMPAT | UTF8PROC_IGNORE) >= 0 &&
                         strcmp((const char *)mapped, password) == 0;
    free(mapped);
    return is_same;
}

bool password_check(const char *password, error *err)
{
    if (!*password || strlen(password) > MAX_PASSWORD_BYTES)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "a password has 1 to %d bytes; PASSWORD NULL gives none",
                         MAX_PASSWORD_BYTES);
    return is_normal(password) ||
           error_set(err, SQLSTATE_BAD_PARAMETER,
                     "the password has a character that some clients change before they use it, "
                     "such as a ligature, a special space or a separate accent; write it in "
                     "Unicode's form NFKC");
}

static void derive_keys(scram_verifier *self, slice password)
{
    scram_key salted;
    ASSERT(PKCS5_PBKDF2_HMAC(password.data, (int)password.size, self->salt, (int)self->salt_bytes,
                             (int)self->iterations, EVP_sha256(), SCRAM_KEY_BYTES, salted.bytes));
    const scram_key client_key = scram_sign(&salted, slice_of("Client Key"));
    self->stored_key = scram_hash((slice){(const char *)client_key.bytes, SCRAM_KEY_BYTES});
    self->server_key = scram_sign(&salted, slice_of("Server Key"));
}

scram_verifier scram_verifier_new(slice password)
{
    scram_verifier made = {.iterations = SCRAM_ITERATIONS, .salt_bytes = SCRAM_SALT_BYTES};
    ASSERT(RAND_bytes(made.salt, SCRAM_SALT_BYTES) == 1);
    derive_keys(&made, password);
    return made;
}

scram_verifier scram_verifier_decoy(const char *name, uint64_t secret)
{
    scram_verifier made = {.iterations = SCRAM_ITERATIONS, .salt_bytes = SCRAM_SALT_BYTES};
    const scram_key key = scram_hash((slice){(const char *)&secret, sizeof secret});
    memcpy(made.salt, scram_sign(&key, slice_of(name)).bytes, SCRAM_SALT_BYTES);
    return made;
}

bool scram_verifier_accepts(const scram_verifier *self, slice password)
{
    scram_verifier tried = *self;
    derive_keys(&tried, password);
    return scram_keys_equal(&tried.stored_key, &self->stored_key);
}

void scram_verifier_format(const scram_verifier *self, buffer *out)
{
    buffer_printf(out, SCRAM_TEXT_PREFIX "%" PRIu32 ":", self->iterations);
    base64_append(out, self->salt, self->salt_bytes);
    buffer_append_char(out, '$');
    base64_append(out, self->stored_key.bytes, SCRAM_KEY_BYTES);
    buffer_append_char(out, ':');
    base64_append(out, self->server_key.bytes, SCRAM_KEY_BYTES);
}

static bool is_in_field(char c)
{
    return c != '$' && c != ':';
}

/* Gives its size, or 0 if it is malformed or too large. */
static uint32_t take_bytes(scanner *text, uint8_t *out, size_t capacity)
{
    buffer bytes = {0};
    const bool fits =
        base64_decode(scan_while(text, is_in_field), &bytes) && bytes.size <= capacity;
    const uint32_t size = fits ? (uint32_t)bytes.size : 0;
    if (fits)
        memcpy(out, bytes.data, size);
    buffer_free(&bytes);
    return size;
}

bool scram_verifier_parse(slice text, scram_verifier *out)
{
    const size_t prefix = strlen(SCRAM_TEXT_PREFIX);
    *out = (scram_verifier){0};
    if (text.size < prefix || memcmp(text.data, SCRAM_TEXT_PREFIX, prefix) != 0)
        return false;
    scanner rest = {text.data + prefix, text.data + text.size};
    const slice digits = scan_while(&rest, is_digit);
    for (size_t at = 0; at < digits.size && out->iterations <= MAX_ITERATIONS; at++)
        out->iterations = 10 * out->iterations + (uint32_t)(digits.data[at] - '0');
    if (out->iterations == 0 || out->iterations > MAX_ITERATIONS || !scan_take(&rest, ':'))
        return false;
    out->salt_bytes = take_bytes(&rest, out->salt, sizeof out->salt);
    return out->salt_bytes > 0 && scan_take(&rest, '$') &&
           take_bytes(&rest, out->stored_key.bytes, SCRAM_KEY_BYTES) == SCRAM_KEY_BYTES &&
           scan_take(&rest, ':') &&
           take_bytes(&rest, out->server_key.bytes, SCRAM_KEY_BYTES) == SCRAM_KEY_BYTES &&
           scan_done(&rest);
}
