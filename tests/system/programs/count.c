/* count GIVE_UP_MS [PRODUCER]: for each number on standard input, publishes to the stream "numbers"
 * until it has counted that far, and prints the number. At the end, prints the totals.
 * The line "exit" ends it with nothing closed. */
#include "tests/system/programs/check.h"

int main(int argc, char **argv)
{
    weir_client *client = weir_connect(NULL);
    CHECK(argc > 1 && client);
    weir_publisher *out = weir_publisher_open(client, "numbers", argc > 2 ? argv[2] : NULL);
    CHECK(out != NULL);
    weir_publisher_set_give_up(out, strtoll(argv[1], NULL, 10));
    char line[32];
    for (long long next = 1; fgets(line, sizeof line, stdin);) {
        if (strcmp(line, "exit\n") == 0)
            exit(0);
        for (long long last = strtoll(line, NULL, 10); next <= last; next++) {
            weir_set_int(out, 0, next);
            CHECK(weir_publish(out) == WEIR_OK);
        }
        printf("%s", line);
        fflush(stdout);
    }
    CHECK(weir_publisher_flush(out, WEIR_FOREVER) == WEIR_OK);
    printf("accepted %lld, duplicates %lld\n",
           (long long)weir_publisher_total(out, WEIR_TOTAL_ACCEPTED),
           (long long)weir_publisher_total(out, WEIR_TOTAL_DUPLICATES));
    CHECK(weir_publisher_close(&out) == WEIR_OK);
    weir_disconnect(&client);
    return 0;
}
