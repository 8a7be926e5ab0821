/* `weir keys`. */
#include <stdio.h>

#include "base/key_directory.h"
#include "cli/command.h"

typedef struct {
    const char *cluster_directory;
} keys_settings;

static int make_for_user(const char *cluster_directory, operands rest)
{
    if (rest.count > 1)
        return command_misused("a user's keys name no hosts");
    curve_key public_key;
    error err;
    if (!keys_make_for_user(rest.items[0], cluster_directory, &public_key, &err))
        return command_failed("%s", err.message);
    puts(public_key.text);
    return EXIT_DONE;
}

static int run(const void *given, operands rest)
{
    const keys_settings *settings = given;
    if (settings->cluster_directory)
        return make_for_user(settings->cluster_directory, rest);
    error err;
    if (!keys_make(rest.items[0], (const char *const *)rest.items + 1, rest.count - 1, &err))
        return command_failed("%s", err.message);
    command_note("give every role --keys %s; users need only its " KEY_FILE_CLUSTER_PUBLIC
                 " and " KEY_FILE_CA,
                 rest.items[0]);
    return EXIT_DONE;
}

const command command_keys = {
    .name = "keys",
    .summary = "make the keys of a cluster, or of a user",
    .usage = "DIR [HOST...] [OPTION...]",
    .details = "Makes what DIR lacks: a CURVE pair, a CA, and a TLS certificate for loopback and\n"
               "the HOSTs, by which clients reach the agents. Run it again to add a host, or to\n"
               "renew a certificate in its last 90 days.\n",
    .options =
        (const option[]){
            OPTION("user-of", "KEYS", OPTION_TEXT, keys_settings, cluster_directory,
                   "make a user's directory for the cluster that has these keys, and print the "
                   "key for CREATE USER"),
            {0},
        },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .defaults = &(const keys_settings){0},
    .settings_bytes = sizeof(keys_settings),
    .run = run,
};
