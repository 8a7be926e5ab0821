#include "cli/check/findings.h"

#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "topics/state_file.h"

static void print(const findings *self, const char *kind, const char *text)
{
    if (self->out)
        fprintf(self->out, "%s: %s\n", kind,
                slice_printable(slice_of(text), sizeof(error), self->memory));
}

static void add_fault(findings *self, const char *kind, const error *cause)
{
    ARENA_PUSH(self->memory, self->faults, *cause);
    print(self, kind, cause->message);
}

void findings_fault(findings *self, const error *cause)
{
    const bool is_unread = error_is(cause, SQLSTATE_IO) || error_is(cause, SQLSTATE_UNSUPPORTED);
    add_fault(self, is_unread ? "unread" : "damaged", cause);
}

void findings_misfit(findings *self, const char *format, ...)
{
    error cause = {.code = SQLSTATE_DAMAGED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.message, sizeof cause.message, format, arguments);
    va_end(arguments);
    add_fault(self, "misfit", &cause);
}

void findings_note(findings *self, const char *kind, const char *format, ...)
{
    char text[sizeof(error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print(self, kind, text);
}

bool findings_have_named(const findings *self, const char *path)
{
    VECTOR_EACH (each, self->faults)
        if (strstr(each->message, path))
            return true;
    return false;
}

void findings_count(findings *self, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    self->files++;
    self->bytes += (uint64_t)status.st_size;
}

name_list findings_list(findings *self, const char *directory)
{
    name_list names;
    error err;
    if (!disk_system()->list(disk_system(), directory, self->memory, &names, &err) &&
        !error_is(&err, SQLSTATE_NO_FILE))
        findings_fault(self, &err);
    return names;
}

bool findings_check_state_file(findings *self, const char *path)
{
    error err;
    findings_count(self, path);
    if (state_file_check(disk_system(), path, &err))
        return true;
    findings_fault(self, &err);
    return false;
}

const char *findings_path(findings *self, const char *directory, const char *name)
{
    return arena_printf(self->memory, "%s/%s", directory, name);
}

bool findings_has(findings *self, const char *directory, const char *name)
{
    return access(findings_path(self, directory, name), F_OK) == 0;
}

bool path_ends_with(const char *path, const char *suffix)
{
    return strlen(path) >= strlen(suffix) &&
           strcmp(path + strlen(path) - strlen(suffix), suffix) == 0;
}
