/* The one libweir client of a command, whose calls SIGINT and SIGTERM interrupt. */
#pragma once

#include "client/batches.h"

/* NULL on failure, with the cause in client_error(). */
weir_client *connection_open(const char *url);
void connection_close(weir_client **client);
