#include "cli/login.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/command.h"

static const char *keys, *user;

void login_set_keys(const char *directory)
{
    keys = directory;
}

void login_set_user(const char *name)
{
    user = name;
}

bool login_set_option(void *setting, const char *name, const char *text, error *err)
{
    (void)setting;
    (void)err;
    (strcmp(name, "keys") == 0 ? login_set_keys : login_set_user)(*text ? text : NULL);
    return true;
}

/* Asks once, since a command may connect several times. */
static const char *find_password(void)
{
    static const char *typed;
    const char *preset = getenv("WEIR_PASSWORD");
    if (preset && *preset)
        return preset;
    const int terminal = typed ? -1 : open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0) {
        close(terminal);
        char *prompt = memory_printf("Password for %s: ", user);
        typed = getpass(prompt);
        free(prompt);
    }
    return typed;
}

weir_client *login_connect(const char *url)
{
    return weir_connect_as(url, keys, user, keys && user ? find_password() : NULL);
}
