/* `weir check`: verifies a data directory or a backup, and changes nothing. */
#include <inttypes.h>

#include "cli/check/directory_check.h"
#include "cli/command.h"

typedef struct {
    bool is_quick;
} check_settings;

static int run(const void *given, operands rest)
{
    const check_settings *settings = given;
    findings found = {.out = stdout, .is_quick = settings->is_quick, .memory = arena_new()};
    char *directory = arena_strdup(found.memory, rest.items[0]);
    for (size_t size = strlen(directory); size > 1 && directory[size - 1] == '/';)
        directory[--size] = '\0';
    error err;
    const bool is_checked = check_directory(&found, directory, &err);
    const size_t faults = found.faults.count;
    if (is_checked)
        printf("%s: %" PRIu64 " files, %" PRIu64 " bytes, %zu fault%s\n",
               faults ? "failed" : "sound", found.files, found.bytes, faults,
               faults == 1 ? "" : "s");
    arena_destroy(&found.memory);
    return !is_checked ? command_failed("%s", err.message) : faults ? EXIT_FAILED : EXIT_DONE;
}

const command command_check = {
    .name = "check",
    .summary = "verify a data directory or a backup",
    .usage = "DIR [OPTION...]",
    .details =
        "DIR is an agent's, a broker's or that of 'weir up', and is not in use; or a backup.\n"
        "Nothing in it is changed. What a crash leaves and a start mends is no fault.\n",
    .options =
        (const option[]){
            OPTION("quick", NULL, OPTION_FLAG, check_settings, is_quick,
                   "only read the checksums, and do not recover each partition in memory"),
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .defaults = &(const check_settings){0},
    .settings_bytes = sizeof(check_settings),
    .run = run,
};
