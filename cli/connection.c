#include "cli/connection.h"

#include "cli/command.h"
#include "cli/login.h"

static weir_client *interruptible;

static void interrupt(void)
{
    weir_interrupt(interruptible);
}

weir_client *connection_open(const char *url)
{
    ASSERT(!interruptible);
    interruptible = login_connect(url);
    if (interruptible) {
        stop_signals_forward(interrupt);
        stop_signals_catch();
    }
    return interruptible;
}

void connection_close(weir_client **client)
{
    stop_signals_forward(NULL);
    interruptible = NULL;
    weir_disconnect(client);
}
