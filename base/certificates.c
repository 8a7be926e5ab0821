#include "base/certificates.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/keys.h"

#define DAY_SECONDS (24L * 60 * 60)
#define AUTHORITY_DAYS 7300
#define SERVER_DAYS 825 /* the most that Apple's systems accept */
#define RENEWAL_DAYS 90
#define SERIAL_BITS 127
#define MAX_HOST_BYTES 253

static const char *const loopback_hosts[] = {"localhost", "127.0.0.1", "::1"};

void credentials_free(credentials *self)
{
    secret_free(&self->secret_key);
    buffer_free(&self->certificate);
}

static X509 *read_certificate(slice text)
{
    BIO *source = text.size > 0 ? BIO_new_mem_buf(text.data, (int)text.size) : NULL;
    X509 *found = source ? PEM_read_bio_X509(source, NULL, NULL, "") : NULL;
    BIO_free(source);
    return found;
}

static EVP_PKEY *read_key(slice text)
{
    BIO *source = text.size > 0 ? BIO_new_mem_buf(text.data, (int)text.size) : NULL;
    EVP_PKEY *found = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, "") : NULL;
    BIO_free(source);
    return found;
}

static void drain(BIO *sink, buffer *out)
{
    const int size = BIO_pending(sink);
    out->size += BIO_read(sink, buffer_reserve(out, size), size);
}

/* Takes the certificate and the key. */
static void sign_and_write(X509 *certificate, EVP_PKEY *key, EVP_PKEY *signer, credentials *out)
{
    BIO *sink = BIO_new(BIO_s_secmem());
    ASSERT(X509_sign(certificate, signer, EVP_sha256()) && PEM_write_bio_X509(sink, certificate));
    drain(sink, &out->certificate);
    ASSERT(PEM_write_bio_PrivateKey(sink, key, NULL, NULL, 0, NULL, NULL));
    drain(sink, &out->secret_key);
    BIO_free(sink);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *text)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, text);
    ASSERT(extension && X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
}

/* With no issuer it is its own. It is valid since yesterday, for hosts whose clocks are behind. */
static X509 *draft(const char *name, EVP_PKEY *key, X509 *issuer, long days)
{
    X509 *made = X509_new();
    BIGNUM *serial = BN_new();
    ASSERT(key && X509_set_version(made, X509_VERSION_3) && X509_set_pubkey(made, key) &&
           BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(made)) &&
           X509_gmtime_adj(X509_getm_notBefore(made), -DAY_SECONDS) &&
           X509_gmtime_adj(X509_getm_notAfter(made), (days - 1) * DAY_SECONDS) &&
           X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
                                      (const uint8_t *)name, -1, -1, 0) &&
           X509_set_issuer_name(made, X509_get_subject_name(issuer ? issuer : made)));
    BN_free(serial);
    extend(made, issuer, NID_subject_key_identifier, "hash");
    return made;
}

void certificate_make_authority(credentials *out)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *made = draft("Weir cluster CA", key, NULL, AUTHORITY_DAYS);
    extend(made, made, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(made, made, NID_key_usage, "critical,keyCertSign,cRLSign");
    sign_and_write(made, key, key, out);
}

static bool is_address(const char *host)
{
    struct in6_addr room;
    return inet_pton(AF_INET, host, &room) == 1 || inet_pton(AF_INET6, host, &room) == 1;
}

bool certificate_check_host(const char *host, error *err)
{
    const size_t size = strlen(host);
    const char *name = strncmp(host, "*.", 2) == 0 ? host + 2 : host;
    const char *allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return is_address(host) || (*name && size <= MAX_HOST_BYTES && !name[strspn(name, allowed)]) ||
           error_set(err, SQLSTATE_BAD_PARAMETER,
                     "\"%.300s\" is neither a host name nor an address; write it without a port",
                     host);
}

static void add_host(GENERAL_NAMES *names, const char *host)
{
    GENERAL_NAME *added =
        a2i_GENERAL_NAME(NULL, NULL, NULL, is_address(host) ? GEN_IPADD : GEN_DNS, host, 0);
    ASSERT(added);
    for (int at = 0; at < sk_GENERAL_NAME_num(names); at++) {
        if (GENERAL_NAME_cmp(sk_GENERAL_NAME_value(names, at), added) == 0) {
            GENERAL_NAME_free(added);
            return;
        }
    }
    ASSERT(sk_GENERAL_NAME_push(names, added));
}

static void name_hosts(X509 *made, host_list hosts, slice earlier_text)
{
    X509 *earlier = read_certificate(earlier_text);
    GENERAL_NAMES *names =
        earlier ? X509_get_ext_d2i(earlier, NID_subject_alt_name, NULL, NULL) : NULL;
    names = names ? names : GENERAL_NAMES_new();
    for (size_t at = 0; at < COUNT_OF(loopback_hosts); at++)
        add_host(names, loopback_hosts[at]);
    for (size_t at = 0; at < hosts.count; at++)
        add_host(names, hosts.items[at]);
    ASSERT(X509_add1_ext_i2d(made, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1);
    GENERAL_NAMES_free(names);
    X509_free(earlier);
}

bool certificate_issue(const credentials *authority, host_list hosts, slice earlier,
                       credentials *out, error *err)
{
    X509 *issuer = read_certificate(buffer_slice(&authority->certificate));
    EVP_PKEY *signer = read_key(buffer_slice(&authority->secret_key));
    const bool ok = issuer && signer && X509_check_private_key(issuer, signer) == 1 &&
                    (EVP_PKEY_is_a(signer, "EC") || EVP_PKEY_is_a(signer, "RSA"));
    if (ok) {
        EVP_PKEY *key = EVP_EC_gen("P-256");
        X509 *made = draft("Weir agent", key, issuer, SERVER_DAYS);
        extend(made, issuer, NID_basic_constraints, "critical,CA:FALSE");
        extend(made, issuer, NID_key_usage, "critical,digitalSignature");
        extend(made, issuer, NID_ext_key_usage, "serverAuth");
        extend(made, issuer, NID_authority_key_identifier, "keyid,issuer");
        name_hosts(made, hosts, earlier);
        sign_and_write(made, key, signer, out);
    }
    X509_free(issuer);
    EVP_PKEY_free(signer);
    ERR_clear_error();
    return ok || error_set(err, SQLSTATE_BAD_PARAMETER,
                           KEY_FILE_CA " and " KEY_FILE_CA_SECRET
                                       " are not a certificate and its EC or RSA key, in PEM "
                                       "without a passphrase");
}

static bool names_host(X509 *certificate, const char *host)
{
    return (is_address(host) ? X509_check_ip_asc(certificate, host, 0)
                             : X509_check_host(certificate, host, 0, 0, NULL)) == 1;
}

bool certificate_needs_renewal(slice certificate, slice authority, host_list hosts)
{
    X509 *held = read_certificate(certificate), *issuer = read_certificate(authority);
    bool is_due = false;
    if (held && issuer && X509_verify(held, X509_get0_pubkey(issuer)) == 1) {
        time_t soon = time(NULL) + RENEWAL_DAYS * DAY_SECONDS;
        is_due = X509_cmp_time(X509_get0_notAfter(held), &soon) < 0;
        for (size_t at = 0; at < hosts.count; at++)
            is_due |= !names_host(held, hosts.items[at]);
    }
    X509_free(held);
    X509_free(issuer);
    ERR_clear_error();
    return is_due;
}
