#include "base/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/keys.h"

#define KEPT_OUTPUT_BYTES (16 << 10)

struct tls_server {
    SSL_CTX *context;
    uint8_t binding[EVP_MAX_MD_SIZE];
    unsigned binding_bytes;
};

struct tls_stream {
    SSL *session;
    bool has_failed;
    buffer output;
    size_t sent;
};

/* Also empties OpenSSL's queue of errors, which belongs to the thread. */
static bool fail(const char *what, error *err)
{
    const char *reason = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return error_set(err, SQLSTATE_BAD_PARAMETER, "%s: %s", what, reason ? reason : "it is empty");
}

static BIO *reader_of(const buffer *text)
{
    return BIO_new_mem_buf(text->size > 0 ? text->data : "", (int)text->size);
}

static bool use_chain(SSL_CTX *context, const buffer *text, error *err)
{
    BIO *source = reader_of(text);
    X509 *own = PEM_read_bio_X509(source, NULL, NULL, "");
    bool ok = own && SSL_CTX_use_certificate(context, own) == 1;
    for (X509 *issuer; ok && (issuer = PEM_read_bio_X509(source, NULL, NULL, ""));) {
        ok = SSL_CTX_add1_chain_cert(context, issuer) == 1;
        X509_free(issuer);
    }
    X509_free(own);
    BIO_free(source);
    if (ok)
        ERR_clear_error();
    return ok || fail(KEY_FILE_TLS_CHAIN " is not a usable certificate in PEM", err);
}

static bool use_key(SSL_CTX *context, const buffer *text, error *err)
{
    BIO *source = reader_of(text);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, "");
    const bool is_read = key != NULL;
    const bool fits = is_read && SSL_CTX_use_PrivateKey(context, key) == 1 &&
                      SSL_CTX_check_private_key(context) == 1;
    EVP_PKEY_free(key);
    BIO_free(source);
    return fits || fail(is_read ? KEY_FILE_TLS_SECRET " is not the key of " KEY_FILE_TLS_CHAIN
                                : KEY_FILE_TLS_SECRET " is not a key in PEM without a passphrase",
                        err);
}

static void find_binding(tls_server *self)
{
    X509 *own = SSL_CTX_get0_certificate(self->context);
    int hash = NID_undef;
    X509_get_signature_info(own, &hash, NULL, NULL, NULL);
    const EVP_MD *digest =
        hash == NID_md5 || hash == NID_sha1 ? EVP_sha256() : EVP_get_digestbynid(hash);
    if (digest)
        X509_digest(own, digest, self->binding, &self->binding_bytes);
    ERR_clear_error();
}

tls_server *tls_server_new(const credentials *own, error *err)
{
    tls_server *self = NEW(tls_server);
    SSL_CTX *context = self->context = SSL_CTX_new(TLS_server_method());
    ASSERT(context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
    /* PostgreSQL's clients resume no sessions. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    ASSERT(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20"));
    if (use_chain(context, &own->certificate, err) && use_key(context, &own->secret_key, err))
        find_binding(self);
    else
        tls_server_destroy(&self);
    return self;
}

void tls_server_destroy(tls_server **self)
{
    if (!*self)
        return;
    SSL_CTX_free((*self)->context);
    free(*self);
    *self = NULL;
}

slice tls_server_binding(const tls_server *self)
{
    return (slice){(const char *)self->binding, self->binding_bytes};
}

bool tls_read_credentials(const char *keys_directory, credentials *out, error *err)
{
    if (!key_file_read(keys_directory, KEY_FILE_TLS_CHAIN, false, &out->certificate, err) ||
        !key_file_read(keys_directory, KEY_FILE_TLS_SECRET, true, &out->secret_key, err))
        return false;
    tls_server *trial = tls_server_new(out, err);
    const bool ok = trial != NULL;
    tls_server_destroy(&trial);
    return ok || error_context(err, "in %s", keys_directory);
}

tls_stream *tls_stream_new(const tls_server *server, slice preface)
{
    tls_stream *self = NEW(tls_stream);
    self->session = SSL_new(server->context);
    BIO *input = BIO_new(BIO_s_mem()), *output = BIO_new(BIO_s_mem());
    ASSERT(self->session && input && output);
    SSL_set_bio(self->session, input, output);
    SSL_set_accept_state(self->session);
    buffer_append(&self->output, preface.data, preface.size);
    return self;
}

void tls_stream_destroy(tls_stream **self)
{
    if (!*self)
        return;
    SSL_free((*self)->session);
    buffer_free(&(*self)->output);
    free(*self);
    *self = NULL;
}

void tls_stream_feed(tls_stream *self, slice bytes)
{
    ASSERT(bytes.size == 0 ||
           BIO_write(SSL_get_rbio(self->session), bytes.data, (int)bytes.size) > 0);
}

int tls_stream_read(tls_stream *self, char *room, int room_bytes)
{
    if (self->has_failed)
        return TLS_FAILED;
    ERR_clear_error();
    const int size = SSL_read(self->session, room, room_bytes);
    if (size > 0)
        return size;
    const int cause = SSL_get_error(self->session, size);
    ERR_clear_error();
    self->has_failed = cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_ZERO_RETURN;
    return self->has_failed ? TLS_FAILED : cause == SSL_ERROR_WANT_READ ? TLS_AWAITS : TLS_CLOSED;
}

static void collect_output(tls_stream *self)
{
    BIO *output = SSL_get_wbio(self->session);
    const int size = BIO_pending(output);
    if (size > 0)
        self->output.size += BIO_read(output, buffer_reserve(&self->output, size), size);
}

static bool is_open(const tls_stream *self)
{
    return !self->has_failed && SSL_is_init_finished(self->session);
}

/* A record at a time, since OpenSSL's own buffer never shrinks. */
bool tls_stream_write(tls_stream *self, slice plain)
{
    bool ok = is_open(self);
    for (size_t done = 0; ok && done < plain.size; done += SSL3_RT_MAX_PLAIN_LENGTH) {
        ok = SSL_write(self->session, plain.data + done,
                       (int)MIN(plain.size - done, SSL3_RT_MAX_PLAIN_LENGTH)) > 0;
        collect_output(self);
    }
    if (!ok)
        ERR_clear_error();
    return ok;
}

void tls_stream_close(tls_stream *self)
{
    if (is_open(self) && SSL_shutdown(self->session) < 0)
        ERR_clear_error();
}

slice tls_stream_output(tls_stream *self)
{
    collect_output(self);
    return (slice){self->output.data ? self->output.data + self->sent : "",
                   self->output.size - self->sent};
}

void tls_stream_sent(tls_stream *self, size_t bytes)
{
    self->sent += bytes;
    if (self->sent < self->output.size)
        return;
    self->sent = self->output.size = 0;
    if (self->output.capacity > KEPT_OUTPUT_BYTES)
        buffer_free(&self->output);
}
