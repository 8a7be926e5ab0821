/* Runs each line of its input, and prints the SQLSTATE and whether a transaction is open. */
#include <stdio.h>

#include "client/weir.h"

int main(void)
{
    weir_client *client = weir_connect(NULL);
    if (!client)
        return 1;
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        const bool ok = weir_exec(client, line, NULL, 0, NULL) == WEIR_OK;
        printf("%s %s\n", ok ? "00000" : weir_error_code(),
               weir_in_transaction(client) ? "open" : "none");
        fflush(stdout);
    }
    weir_disconnect(&client);
    return 0;
}
