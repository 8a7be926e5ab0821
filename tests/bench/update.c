/* Updates random rows of `accounts` at a steady rate, until its input ends:
 *
 *   update URL KEYS UPDATES_A_SECOND BURSTS_A_SECOND
 *
 * It says "ready" after its first second. At the end it gives the rate since then, up to the last
 * acknowledgement, and what the balances must add up to. Every update changes its row. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/period.h"
#include "client/weir.h"

enum { ID, REGION, BALANCE, STATUS };

static void require(bool holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

/* False once the input has ended. */
static bool wait_until(int64_t due_us)
{
    const int64_t left_us = MAX(due_us - clock_steady_us(clock_system()), 0);
    const struct timespec timeout = {left_us / SECOND_US, left_us % SECOND_US * 1000};
    return ppoll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, &timeout, NULL) == 0;
}

static void update(weir_publisher *accounts, int64_t id, int64_t balance)
{
    weir_set_int(accounts, ID, id);
    weir_set_int(accounts, REGION, id % 50);
    weir_set_int(accounts, BALANCE, balance);
    weir_set_text(accounts, STATUS, "open");
    require(weir_publish(accounts) == WEIR_OK, weir_error_message());
}

/* A row that nobody has updated has the balance 0. */
static int64_t *read_balances(weir_client *client, int64_t keys)
{
    int64_t *balances = memory_zeroed((size_t)keys * sizeof *balances);
    weir_cursor *cursor =
        weir_cursor_open(client, "SELECT id, balance FROM accounts WHERE balance > 0", NULL, 0);
    require(cursor, weir_error_message());
    for (weir_rows *rows; weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows) == WEIR_OK;)
        for (size_t row = 0; row < weir_row_count(rows); row++)
            balances[weir_get_int(rows, row, 0) - 1] = weir_get_int(rows, row, 1);
    weir_cursor_close(&cursor);
    return balances;
}

int main(int argc, char **argv)
{
    require(argc == 5, "usage: update URL KEYS UPDATES_A_SECOND BURSTS_A_SECOND");
    const int64_t keys = strtoll(argv[2], NULL, 10), rate = strtoll(argv[3], NULL, 10),
                  bursts_a_second = strtoll(argv[4], NULL, 10);
    require(keys > 0 && bursts_a_second > 0 && rate >= bursts_a_second, "bad numbers");
    weir_client *client = weir_connect(argv[1]);
    weir_publisher *accounts = client ? weir_publisher_open(client, "accounts", NULL) : NULL;
    require(accounts, weir_error_message());
    int64_t *balances = read_balances(client, keys);

    clock_source *clock = clock_system();
    unsigned short chance[3] = {(unsigned short)clock_random(clock)};
    const int64_t start_us = clock_steady_us(clock);
    int64_t sent = 0, ready_us = start_us, stored_when_ready = 0;
    for (int64_t burst = 0; wait_until(start_us + burst * SECOND_US / bursts_a_second); burst++) {
        if (burst == bursts_a_second) {
            ready_us = clock_steady_us(clock);
            stored_when_ready = weir_publisher_total(accounts, WEIR_TOTAL_ACCEPTED);
            puts("ready");
            fflush(stdout);
        }
        for (; sent < (burst + 1) * rate / bursts_a_second; sent++) {
            const int64_t at = nrand48(chance) % keys;
            update(accounts, at + 1, ++balances[at]);
        }
    }
    require(weir_publisher_flush(accounts, WEIR_FOREVER) == WEIR_OK, weir_error_message());
    const double seconds = (double)(clock_steady_us(clock) - ready_us) / SECOND_US;
    const int64_t stored = weir_publisher_total(accounts, WEIR_TOTAL_ACCEPTED) - stored_when_ready;
    int64_t total = 0;
    for (int64_t at = 0; at < keys; at++)
        total += balances[at];
    printf("{\"updates_a_second\": %g, \"total\": %" PRId64 "}\n", (double)stored / seconds, total);
    free(balances);
    weir_publisher_close(&accounts);
    weir_disconnect(&client);
    return 0;
}
