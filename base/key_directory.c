#include "base/key_directory.h"

#include <stdio.h>

#include "base/certificates.h"
#include "base/disk.h"

const char *const KEYS_FOR_ROLES[] = {KEY_FILE_CLUSTER_SECRET,
                                      KEY_FILE_CLUSTER_PUBLIC,
                                      KEY_FILE_TLS_SECRET,
                                      KEY_FILE_TLS_CHAIN,
                                      KEY_FILE_CA,
                                      NULL};

/* Whole or not at all. */
static bool write_file(const char *directory, const char *name, slice contents, error *err)
{
    disk *storage = disk_system();
    char *path = memory_printf("%s/%s", directory, name), *draft = memory_printf("%s.new", path);
    remove(draft); /* a file that exists keeps its mode */
    disk_file *file = storage->open(storage, draft, DISK_CREATE, err);
    const bool ok = file && storage->write(storage, file, 0, contents, err) &&
                    storage->sync(storage, file, err) &&
                    storage->rename(storage, draft, path, err) &&
                    storage->sync_directory(storage, directory, err);
    storage->close(storage, &file);
    free(path);
    free(draft);
    return ok;
}

static bool write_curve(const char *directory, const char *name, curve_key key, error *err)
{
    key.text[CURVE_KEY_CHARS] = '\n';
    return write_file(directory, name, (slice){key.text, sizeof key.text}, err);
}

static bool make_pair(const char *directory, const char *secret_name, const char *public_name,
                      curve_pair *out, error *err)
{
    const bool has_public = key_file_exists(directory, public_name);
    if (has_public || key_file_exists(directory, secret_name)) {
        if (!curve_pair_load(directory, secret_name, out, err))
            return false;
    } else {
        *out = curve_pair_random();
        if (!write_curve(directory, secret_name, out->secret_key, err))
            return false;
    }
    return has_public || write_curve(directory, public_name, out->public_key, err);
}

/* The certificate comes last, so one that exists has its key. */
static bool write_credentials(const char *directory, const char *secret_name, const char *name,
                              const credentials *made, error *err)
{
    return write_file(directory, secret_name, buffer_slice(&made->secret_key), err) &&
           write_file(directory, name, buffer_slice(&made->certificate), err);
}

static bool find_authority(const char *directory, credentials *out, error *err)
{
    if (key_file_exists(directory, KEY_FILE_CA))
        return key_file_read(directory, KEY_FILE_CA, false, &out->certificate, err);
    certificate_make_authority(out);
    return write_credentials(directory, KEY_FILE_CA_SECRET, KEY_FILE_CA, out, err);
}

static bool issue(const char *directory, credentials *authority, host_list hosts, slice earlier,
                  error *err)
{
    credentials made = {0};
    const bool ok =
        (authority->secret_key.size > 0 ||
         key_file_read(directory, KEY_FILE_CA_SECRET, true, &authority->secret_key, err)) &&
        certificate_issue(authority, hosts, earlier, &made, err) &&
        write_credentials(directory, KEY_FILE_TLS_SECRET, KEY_FILE_TLS_CHAIN, &made, err);
    credentials_free(&made);
    return ok || error_context(err, "cannot issue a certificate");
}

static bool make_certificates(const char *directory, host_list hosts, error *err)
{
    const bool exists = key_file_exists(directory, KEY_FILE_TLS_CHAIN);
    if (exists && !key_file_exists(directory, KEY_FILE_CA))
        return true; /* it is the operator's own */
    credentials authority = {0};
    buffer earlier = {0};
    bool ok = find_authority(directory, &authority, err) &&
              (!exists || key_file_read(directory, KEY_FILE_TLS_CHAIN, false, &earlier, err));
    if (ok && (!exists || certificate_needs_renewal(buffer_slice(&earlier),
                                                    buffer_slice(&authority.certificate), hosts)))
        ok = issue(directory, &authority, hosts, buffer_slice(&earlier), err);
    credentials_free(&authority);
    buffer_free(&earlier);
    return ok;
}

bool keys_make(const char *directory, const char *const *hosts, size_t host_count, error *err)
{
    for (size_t at = 0; at < host_count; at++)
        if (!certificate_check_host(hosts[at], err))
            return false;
    return disk_system()->make_directory(disk_system(), directory, err) &&
           make_pair(directory, KEY_FILE_CLUSTER_SECRET, KEY_FILE_CLUSTER_PUBLIC, &(curve_pair){0},
                     err) &&
           keyring_load_role(directory, &(keyring){0}, err) &&
           make_certificates(directory, (host_list){hosts, host_count}, err);
}

static bool copy_public_file(const char *from, const char *to, const char *name, error *err)
{
    buffer contents = {0};
    const bool ok = key_file_read(from, name, false, &contents, err) &&
                    write_file(to, name, buffer_slice(&contents), err);
    buffer_free(&contents);
    return ok;
}

bool keys_make_for_user(const char *directory, const char *cluster_directory, curve_key *public_key,
                        error *err)
{
    if (key_file_exists(directory, KEY_FILE_CLUSTER_SECRET))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s has a cluster's secret key; give the user a directory of their own",
                         directory);
    curve_key cluster;
    curve_pair own = {0};
    const bool ok =
        key_file_read_curve(cluster_directory, KEY_FILE_CLUSTER_PUBLIC, false, &cluster, err) &&
        disk_system()->make_directory(disk_system(), directory, err) &&
        write_curve(directory, KEY_FILE_CLUSTER_PUBLIC, cluster, err) &&
        (!key_file_exists(cluster_directory, KEY_FILE_CA) ||
         copy_public_file(cluster_directory, directory, KEY_FILE_CA, err)) &&
        make_pair(directory, KEY_FILE_USER_SECRET, KEY_FILE_USER_PUBLIC, &own, err);
    *public_key = own.public_key;
    return ok;
}
