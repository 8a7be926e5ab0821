#include "cli/roles/machine.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"

/* INT64_MAX if the file is missing or says "max". */
static int64_t read_limit(const char *mount, const char *group, const char *name)
{
    char *path = memory_printf("%s%s/%s", mount, group, name), text[32] = "";
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return INT64_MAX;
    const int64_t bytes = fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
    (void)fclose(file);
    return bytes > 0 ? bytes : INT64_MAX;
}

/* The least limit of a group and of those above it. Shortens `group`. */
static int64_t least_limit(const char *mount, char *group, const char *name)
{
    int64_t least = read_limit(mount, group, name);
    for (char *slash; (slash = strrchr(group, '/'));) {
        *slash = '\0';
        const int64_t bytes = read_limit(mount, group, name);
        least = MIN(least, bytes);
    }
    return least;
}

int64_t machine_memory_share(void)
{
    int64_t least = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[4096];
    while (groups && fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *older = strstr(line, ":memory:");
        int64_t bytes = INT64_MAX;
        if (strncmp(line, "0::", strlen("0::")) == 0)
            bytes = least_limit("/sys/fs/cgroup", line + strlen("0::"), "memory.max");
        else if (older)
            bytes = least_limit("/sys/fs/cgroup/memory", older + strlen(":memory:"),
                                "memory.limit_in_bytes");
        least = MIN(least, bytes);
    }
    if (groups)
        (void)fclose(groups);
    return least / 10 * 8;
}
