/* The server's side of TLS, by OpenSSL: bytes in, bytes out. It does no I/O. */
#pragma once

#include "base/certificates.h"

typedef struct tls_server tls_server;
typedef struct tls_stream tls_stream;

/* The agents' certificate, with its chain, and its key. Fails unless they belong together. */
bool tls_read_credentials(const char *keys_directory, credentials *out, error *err);

tls_server *tls_server_new(const credentials *own, error *err);
void tls_server_destroy(tls_server **self);
/* What names this server in a login: tls-server-end-point of RFC 5929. Empty for a certificate
 * whose signature has no single hash. */
slice tls_server_binding(const tls_server *self);

/* `preface` is sent first, as it is. */
tls_stream *tls_stream_new(const tls_server *server, slice preface);
void tls_stream_destroy(tls_stream **self);

/* Takes bytes from the peer, cut anywhere. */
void tls_stream_feed(tls_stream *self, slice bytes);

typedef enum { TLS_AWAITS = 0, TLS_CLOSED = -1, TLS_FAILED = -2 } tls_status;

/* Gives how many bytes it has decrypted, or a tls_status. That may leave something to send. */
int tls_stream_read(tls_stream *self, char *room, int room_bytes);
/* False if the handshake is not over, or has failed. */
bool tls_stream_write(tls_stream *self, slice plain);
/* Tells the peer that nothing more comes. */
void tls_stream_close(tls_stream *self);

/* What is yet to be sent. */
slice tls_stream_output(tls_stream *self);
void tls_stream_sent(tls_stream *self, size_t bytes);
