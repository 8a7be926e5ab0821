#include "cli/sql/recall.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sql/parse/parser.h"

#define MAX_STATEMENTS 1000
#define PRIVATE_MODE 0600

/* Release with free(). NULL if there is no place for it. */
static char *find_path(void)
{
    const char *given = getenv("WEIR_HISTORY"), *home = getenv("HOME");
    if (given)
        return *given ? memory_strdup(given) : NULL;
    return home && *home ? memory_printf("%s/.weir_history", home) : NULL;
}

static History *new_history(void)
{
    History *made = history_init();
    ASSERT(made);
    HistEvent event;
    history(made, &event, H_SETSIZE, MAX_STATEMENTS);
    history(made, &event, H_SETUNIQUE, 1);
    return made;
}

History *recall_open(void)
{
    History *self = new_history();
    char *path = find_path();
    HistEvent event;
    if (path)
        history(self, &event, H_LOAD, path);
    free(path);
    return self;
}

/* A file that holds anything but a history is left alone. */
static void add_to_file(const char *path, const char *statement)
{
    const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, PRIVATE_MODE);
    FILE *file = descriptor >= 0 ? fdopen(descriptor, "r+") : NULL;
    if (!file)
        return;
    History *kept = new_history();
    HistEvent event;
    struct stat about;
    if (flock(descriptor, LOCK_EX) == 0 && fstat(descriptor, &about) == 0 &&
        S_ISREG(about.st_mode) &&
        (about.st_size == 0 || history(kept, &event, H_LOAD, path) >= 0) &&
        fchmod(descriptor, PRIVATE_MODE) == 0 && ftruncate(descriptor, 0) == 0) {
        history(kept, &event, H_ENTER, statement);
        history(kept, &event, H_SAVE_FP, file);
    }
    history_end(kept);
    fclose(file);
}

void recall_add(History *self, const char *statement)
{
    HistEvent event;
    history(self, &event, H_ENTER, statement);
    char *path = find_path();
    if (path && *statement != ' ' && !sql_may_hold_password(slice_of(statement)))
        add_to_file(path, statement);
    free(path);
}
