/* CURVE keys, and who a process is to the other end of its ZeroMQ sockets. See docs/security.md. */
#pragma once

#include "base/buffer.h"

/* In a key directory. */
#define KEY_FILE_CLUSTER_SECRET "cluster.key"
#define KEY_FILE_CLUSTER_PUBLIC "cluster.pub"
#define KEY_FILE_USER_SECRET "user.key"
#define KEY_FILE_USER_PUBLIC "user.pub"
#define KEY_FILE_TLS_SECRET "server.key"
#define KEY_FILE_TLS_CHAIN "server.crt"
#define KEY_FILE_CA_SECRET "ca.key"
#define KEY_FILE_CA "ca.crt"

#define CURVE_KEY_BYTES 32
#define CURVE_KEY_CHARS 40

/* In Z85, as ZeroMQ writes keys. Empty for none. */
typedef struct {
    char text[CURVE_KEY_CHARS + 1];
} curve_key;

typedef struct {
    curve_key public_key, secret_key;
} curve_pair;

/* False if the text is no key. */
bool curve_key_parse(slice text, curve_key *out);
curve_pair curve_pair_random(void);
/* The pair that a password stands for. It takes some tens of milliseconds, on purpose. */
curve_pair curve_pair_from_password(const char *user, const char *password);

/* All roles of a cluster have its pair as their own. All zeros is no keys. */
typedef struct {
    curve_key cluster;
    curve_pair own;
} keyring;

static inline bool keyring_is_set(const keyring *self)
{
    return self->cluster.text[0] != '\0';
}

bool keyring_load_role(const char *directory, keyring *out, error *err);
/* With a `user`, the client is who the password says. Without, it has the directory's user.key, or
 * else its cluster.key. */
bool keyring_load_client(const char *directory, const char *user, const char *password,
                         keyring *out, error *err);

/* Appends a file of a key directory. A secret one is refused if others can read or change it. */
bool key_file_read(const char *directory, const char *name, bool is_secret, buffer *out,
                   error *err);
/* The same for a file that holds one CURVE key. */
bool key_file_read_curve(const char *directory, const char *name, bool is_secret, curve_key *out,
                         error *err);
bool key_file_exists(const char *directory, const char *name);
/* The pair whose secret half is in that file. */
bool curve_pair_load(const char *directory, const char *name, curve_pair *out, error *err);
/* buffer_free(), which first overwrites the contents. */
void secret_free(buffer *self);
