/* Prints each late bus as it is reported: late_buses [COUNT].
 *
 * A client on libweir. It keeps its place under a name, so each run goes on where the last ended.
 */
#include <stdio.h>
#include <stdlib.h>

#include "weir.h"

static void print_bus(const weir_columns *columns, weir_rows *rows, size_t row)
{
    printf("%s  bus %s on route %s is %lld min late\n",
           weir_get_text(rows, row, weir_column_find(columns, "at")),
           weir_get_text(rows, row, weir_column_find(columns, "vehicle_id")),
           weir_get_text(rows, row, weir_column_find(columns, "route_id")),
           (long long)weir_get_time(rows, row, weir_column_find(columns, "delay")) / 60000000);
}

static weir_status follow(weir_subscriber *late, long left)
{
    while (left != 0) {
        weir_rows *rows;
        weir_status status = weir_subscriber_next(late, WEIR_FOREVER, &rows);
        if (status == WEIR_GAP)
            fprintf(stderr, "late_buses: %s\n", weir_error_message());
        if (status == WEIR_OK) {
            size_t done = 0;
            for (; done < weir_row_count(rows) && left != 0; done++, left--)
                print_bus(weir_subscriber_columns(late), rows, done);
            fflush(stdout);
            status = weir_subscriber_save(late, done);
        }
        if (status < 0)
            return status;
    }
    return WEIR_OK;
}

int main(int argc, char **argv)
{
    weir_client *client = weir_connect(NULL);
    weir_subscriber *late =
        client ? weir_subscriber_open(client, "late_buses", "start", "dispatcher") : NULL;
    const weir_status status =
        late ? follow(late, argc > 1 ? strtol(argv[1], NULL, 10) : -1) : WEIR_ERROR;
    if (status != WEIR_OK)
        fprintf(stderr, "late_buses: %s\n", weir_error_message());
    weir_subscriber_close(&late);
    weir_disconnect(&client);
    return status == WEIR_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
