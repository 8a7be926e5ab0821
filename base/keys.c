#include "base/keys.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#define MAX_KEY_FILE_BYTES (1 << 20)
/* Clients in other languages repeat these, so they are part of the protocol. */
#define PASSWORD_SALT_PREFIX "weir:"
#define PASSWORD_ITERATIONS 100000

bool curve_key_parse(slice text, curve_key *out)
{
    if (text.size != CURVE_KEY_CHARS)
        return false;
    /* ZeroMQ's decoder looks characters up in a table that has only these. */
    for (size_t at = 0; at < text.size; at++)
        if (text.data[at] <= ' ' || text.data[at] > '~')
            return false;
    *out = (curve_key){0};
    memcpy(out->text, text.data, text.size);
    uint8_t bytes[CURVE_KEY_BYTES];
    return zmq_z85_decode(bytes, out->text) != NULL;
}

curve_pair curve_pair_random(void)
{
    curve_pair made;
    ASSERT(zmq_curve_keypair(made.public_key.text, made.secret_key.text) == 0);
    return made;
}

static void complete(curve_pair *self)
{
    ASSERT(zmq_curve_public(self->public_key.text, self->secret_key.text) == 0);
}

curve_pair curve_pair_from_password(const char *user, const char *password)
{
    char *salt = memory_printf(PASSWORD_SALT_PREFIX "%s", user);
    uint8_t secret[CURVE_KEY_BYTES];
    ASSERT(PKCS5_PBKDF2_HMAC(password, (int)strlen(password), (const uint8_t *)salt,
                             (int)strlen(salt), PASSWORD_ITERATIONS, EVP_sha256(), sizeof secret,
                             secret));
    curve_pair made;
    zmq_z85_encode(made.secret_key.text, secret, sizeof secret);
    complete(&made);
    explicit_bzero(secret, sizeof secret);
    free(salt);
    return made;
}

void secret_free(buffer *self)
{
    if (self->data)
        explicit_bzero(self->data, self->capacity);
    buffer_free(self);
}

static bool fail_to_read(const char *path, error *err)
{
    return error_set(err, errno == ENOENT ? SQLSTATE_NO_FILE : SQLSTATE_IO, "cannot read %s: %s",
                     path, strerror(errno));
}

static bool read_opened(int descriptor, const char *path, bool is_secret, buffer *out, error *err)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_to_read(path, err);
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_KEY_FILE_BYTES)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "%s is not a key file", path);
    if (is_secret && status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s is a secret, and others than its owner have access to it; run chmod "
                         "600 on it",
                         path);
    const ssize_t size = read(descriptor, buffer_reserve(out, status.st_size + 1), status.st_size);
    out->size += MAX(size, 0);
    return size >= 0 || fail_to_read(path, err);
}

bool key_file_read(const char *directory, const char *name, bool is_secret, buffer *out, error *err)
{
    char *path = memory_printf("%s/%s", directory, name);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const bool ok = descriptor >= 0 ? read_opened(descriptor, path, is_secret, out, err)
                                    : fail_to_read(path, err);
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return ok;
}

bool key_file_exists(const char *directory, const char *name)
{
    char *path = memory_printf("%s/%s", directory, name);
    const bool exists = lstat(path, &(struct stat){0}) == 0;
    free(path);
    return exists;
}

/* A key that was pasted into an editor may come with a byte order mark and any line ends. */
static slice trimmed(slice text)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (text.size >= strlen(mark) && memcmp(text.data, mark, strlen(mark)) == 0)
        text = (slice){text.data + strlen(mark), text.size - strlen(mark)};
    while (text.size > 0 && isspace((uint8_t)text.data[0]))
        text = (slice){text.data + 1, text.size - 1};
    while (text.size > 0 && isspace((uint8_t)text.data[text.size - 1]))
        text.size--;
    return text;
}

bool key_file_read_curve(const char *directory, const char *name, bool is_secret, curve_key *out,
                         error *err)
{
    buffer text = {0};
    const bool ok = key_file_read(directory, name, is_secret, &text, err) &&
                    (curve_key_parse(trimmed(buffer_slice(&text)), out) ||
                     error_set(err, SQLSTATE_BAD_PARAMETER,
                               "%s/%s is not a CURVE key, which is one line of %d Z85 characters",
                               directory, name, CURVE_KEY_CHARS));
    secret_free(&text);
    return ok;
}

bool curve_pair_load(const char *directory, const char *name, curve_pair *out, error *err)
{
    if (!key_file_read_curve(directory, name, true, &out->secret_key, err))
        return false;
    complete(out);
    return true;
}

bool keyring_load_role(const char *directory, keyring *out, error *err)
{
    if (!curve_pair_load(directory, KEY_FILE_CLUSTER_SECRET, &out->own, err) ||
        !key_file_read_curve(directory, KEY_FILE_CLUSTER_PUBLIC, false, &out->cluster, err))
        return false;
    return strcmp(out->cluster.text, out->own.public_key.text) == 0 ||
           error_set(err, SQLSTATE_BAD_PARAMETER,
                     "in %s, " KEY_FILE_CLUSTER_PUBLIC
                     " does not belong to " KEY_FILE_CLUSTER_SECRET,
                     directory);
}

bool keyring_load_client(const char *directory, const char *user, const char *password,
                         keyring *out, error *err)
{
    if (!key_file_read_curve(directory, KEY_FILE_CLUSTER_PUBLIC, false, &out->cluster, err))
        return false;
    if (user && !password)
        return error_set(err, SQLSTATE_BAD_LOGIN, "user %s needs a password; set WEIR_PASSWORD",
                         user);
    if (user) {
        out->own = curve_pair_from_password(user, password);
        return true;
    }
    if (key_file_exists(directory, KEY_FILE_USER_SECRET))
        return curve_pair_load(directory, KEY_FILE_USER_SECRET, &out->own, err);
    if (key_file_exists(directory, KEY_FILE_CLUSTER_SECRET))
        return keyring_load_role(directory, out, err);
    return error_set(err, SQLSTATE_BAD_LOGIN,
                     "%s has neither " KEY_FILE_USER_SECRET " nor " KEY_FILE_CLUSTER_SECRET
                     "; say who you are with --user or WEIR_USER",
                     directory);
}
