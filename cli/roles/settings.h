/* The settings of `weir up`, `weir broker` and `weir agent`. Each has options for some of them. */
#pragma once

#include "agent/agent.h"
#include "base/schema.h"
#include "broker/etcd/options.h"
#include "cli/command.h"
#include "cli/roles/multicast_settings.h"
#include "topics/commit_log.h"

enum {
    DEFAULT_PORT = 7400,
    PORT_BROKER = 9,      /* under `weir up`, after the first agent's port */
    PORTS_PER_AGENT = 10, /* of which an agent may use all but the last */
    MAX_PORT = 65535,
};

/* The words of --default-isolation. */
enum { START_SERIALIZABLE, START_READ_COMMITTED };

typedef struct {
    const char *name, *directory, *broker_url;
    const char *listen, *advertise;
    const char *http_hosts, *http_origins;
    int64_t port;
    const char *keys_directory;
    bool is_insecure;
    etcd_options etcd;
    limits limits;
    int64_t segment_bytes, checkpoint_bytes, recent_bytes;
    int64_t spin_us;
    int default_isolation;
    multicast_settings multicast;

    int64_t agents; /* 0 for all roles in one process */
    const char *script_path;
    const char *inproc_url; /* which a broker also binds */
} role_settings;

#define ROLE_DEFAULTS                                                                              \
    .listen = "127.0.0.1", .limits = {LIMITS_DEFAULT_MEMBERS}, .segment_bytes = LOG_SEGMENT_BYTES, \
    .checkpoint_bytes = AGENT_CHECKPOINT_BYTES, .recent_bytes = AGENT_RECENT_BYTES,                \
    .spin_us = AGENT_SPIN_US, MULTICAST_DEFAULTS

#define ROLE_OPTION(name, argument, kind, ...)                                                     \
    OPTION(name, argument, kind, role_settings, __VA_ARGS__)

#define GIBIBYTE (INT64_C(1) << 30)

#define KEYS_OPTION                                                                                \
    ROLE_OPTION("keys", "DIR", OPTION_TEXT, keys_directory,                                        \
                "the cluster's keys, as `weir keys` makes them (default $WEIR_KEYS)",              \
                .variable = "WEIR_KEYS")

/* For all three. */
#define ROLE_OPTIONS                                                                               \
    ROLE_OPTION("listen", "HOST", OPTION_TEXT, listen, "the address to bind (default 127.0.0.1)"), \
        KEYS_OPTION,                                                                               \
        ROLE_OPTION(                                                                               \
            "insecure", NULL, OPTION_FLAG, is_insecure,                                            \
            "allow an address other than loopback without keys, open to all who can reach it"),    \
        ROLE_OPTION("config", "FILE", OPTION_CONFIG, name,                                         \
                    "read further options from a file of `name = value` lines"),                   \
        ROLE_OPTION("max-event-bytes", "SIZE", OPTION_BYTES, limits.max_event_bytes,               \
                    "the largest event (default 1M)", .min = 1, .max = GIBIBYTE),                  \
        ROLE_OPTION("max-frame-bytes", "SIZE", OPTION_BYTES, limits.max_frame_bytes,               \
                    "the largest request (default 64M)", .min = 1024, .max = GIBIBYTE),            \
        ROLE_OPTION("max-statement-bytes", "SIZE", OPTION_BYTES, limits.max_statement_bytes,       \
                    "the longest SQL statement (default 16M)", .min = 1, .max = GIBIBYTE),         \
        ROLE_OPTION("max-nesting", "N", OPTION_INTEGER, limits.max_nesting,                        \
                    "how deeply SQL may nest (default 200)", .min = 1, .max = 1000)

/* For those that run agents. */
#define AGENT_OPTIONS                                                                              \
    ROLE_OPTION("max-connections", "N", OPTION_INTEGER, limits.max_connections,                    \
                "connections to each of the PostgreSQL and HTTP ports (default 1024)", .min = 1,   \
                .max = 1000000),                                                                   \
        ROLE_OPTION("startup-seconds", "N", OPTION_INTEGER, limits.startup_seconds,                \
                    "how long a PostgreSQL client may take to start its session (default 60)",     \
                    .min = 1, .max = INT32_MAX),                                                   \
        ROLE_OPTION("max-cursors", "N", OPTION_INTEGER, limits.max_cursors,                        \
                    "open cursors for each connection (default 256)", .min = 1, .max = 1000000),   \
        ROLE_OPTION("cursor-idle-seconds", "N", OPTION_INTEGER, limits.cursor_idle_seconds,        \
                    "when an unused cursor is closed (default 600)", .min = 1, .max = INT32_MAX),  \
        ROLE_OPTION("max-prepared-bytes", "SIZE", OPTION_BYTES, limits.max_prepared_bytes,         \
                    "memory for each connection's prepared statements (default 64M)", .min = 1,    \
                    .max = 1024 * GIBIBYTE),                                                       \
        ROLE_OPTION("max-snapshot-bytes", "SIZE", OPTION_BYTES, limits.max_snapshot_bytes,         \
                    "old rows that one transaction may keep (default 256M)", .min = 1,             \
                    .max = 1024 * GIBIBYTE),                                                       \
        ROLE_OPTION("transaction-idle-seconds", "N", OPTION_INTEGER,                               \
                    limits.transaction_idle_seconds,                                               \
                    "when an abandoned transaction is rolled back (default 600)", .min = 1,        \
                    .max = INT32_MAX),                                                             \
        ROLE_OPTION("default-isolation", "serializable|read-committed", OPTION_CHOICE,             \
                    default_isolation,                                                             \
                    "the level at which PostgreSQL clients start (default serializable)"),         \
        ROLE_OPTION("max-transaction-bytes", "SIZE", OPTION_BYTES, limits.max_transaction_bytes,   \
                    "the largest transaction (default 1G)", .min = 1, .max = 1024 * GIBIBYTE),     \
        ROLE_OPTION("procedure-timeout-ms", "N", OPTION_INTEGER, limits.procedure_timeout_ms,      \
                    "when a procedure that has no time_limit is stopped (default 2000)", .min = 1, \
                    .max = INT32_MAX),                                                             \
        ROLE_OPTION("max-memory-bytes", "SIZE", OPTION_BYTES, limits.max_memory_bytes,             \
                    "for the tables and views of an agent (default 80% of the machine or cgroup)", \
                    .min = 1, .max = 1024 * 1024 * GIBIBYTE),                                      \
        ROLE_OPTION("segment-bytes", "SIZE", OPTION_BYTES, segment_bytes,                          \
                    "the size of the log's files (default 32M)", .min = 1024, .max = GIBIBYTE),    \
        ROLE_OPTION("checkpoint-bytes", "SIZE", OPTION_BYTES, checkpoint_bytes,                    \
                    "the least growth of the log between checkpoints (default 64M)", .min = 1,     \
                    .max = 1024 * GIBIBYTE),                                                       \
        ROLE_OPTION("recent-bytes", "SIZE", OPTION_BYTES, recent_bytes,                            \
                    "the versions that a history keeps in memory (default 8M)", .min = 1,          \
                    .max = GIBIBYTE),                                                              \
        ROLE_OPTION("http-hosts", "NAMES", OPTION_TEXT, http_hosts,                                \
                    "further host names by which HTTP requests may come, with commas"),            \
        ROLE_OPTION("http-origins", "ORIGINS", OPTION_TEXT, http_origins,                          \
                    "the web pages that may call the HTTP port, such as https://example.com"),     \
        ROLE_OPTION("spin-us", "N", OPTION_INTEGER, spin_us,                                       \
                    "how many microseconds to stay awake after a look-up by key (default 100)",    \
                    .min = 0, .max = 10000),                                                       \
        MULTICAST_OPTIONS,                                                                         \
        ROLE_OPTION("advertise", "HOST", OPTION_TEXT, advertise,                                   \
                    "the address at which others reach this host (default the --listen address, "  \
                    "or the host's name if that is 0.0.0.0)")

/* For those that run a broker. */
#define ETCD_OPTION                                                                                \
    ROLE_OPTION(                                                                                   \
        "etcd", "URL", OPTION_TEXT, etcd.urls,                                                     \
        "keep the catalog in etcd, so that brokers can stand by; its members, with commas"),       \
        ROLE_OPTION("etcd-prefix", "KEY", OPTION_TEXT, etcd.prefix,                                \
                    "what this cluster's keys in etcd start with (default " ETCD_DEFAULT_PREFIX    \
                    ")"),                                                                          \
        ROLE_OPTION("etcd-ca", "FILE", OPTION_TEXT, etcd.ca_path,                                  \
                    "the authority that signed etcd's certificates (default the system's)"),       \
        ROLE_OPTION("etcd-cert", "FILE", OPTION_TEXT, etcd.certificate_path,                       \
                    "the client certificate to show etcd"),                                        \
        ROLE_OPTION("etcd-key", "FILE", OPTION_TEXT, etcd.key_path,                                \
                    "that certificate's private key"),                                             \
        ROLE_OPTION("etcd-secret", "FILE", OPTION_TEXT, etcd.secret_path,                          \
                    "encrypt the catalog in etcd with this file's text, the same for all brokers")

/* Refuses what must not start, before anything is made or bound. Then settles `listen` and
 * `advertise`, makes the directory and gives it an absolute path. Returns an exit status, having
 * said why if that is not EXIT_DONE. */
int role_settings_prepare(role_settings *self, arena *memory);

/* The part of that which gives this process its keys, if it has any. */
int role_settings_use_keys(const role_settings *self);

/* "tcp://HOST:PORT", at which others reach the role. */
const char *role_url(const role_settings *self, arena *memory);

/* The command line, ended by NULL, that gives the command these settings. */
char **role_arguments(const role_settings *self, const command *role, arena *memory);
