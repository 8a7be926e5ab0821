/* shards COUNT [PRODUCER]: publishes that many events to the sharded stream "keyed", of which the
 * owners refuse every thousandth, and reads them back. Prints "SHARD K N" for each, and "rejected
 * EVENT" for the others. Some are atomic batches for one shard; one for several must be refused. */
#include "tests/system/programs/check.h"

static void print_rejected(void *context, uint64_t event, const char *reason)
{
    (void)reason;
    fprintf(context, "rejected %llu\n", (unsigned long long)event);
}

static void publish(weir_publisher *out, long long key, long long n)
{
    weir_set_int(out, 0, key);
    if (n % 1000 != 999)
        weir_set_int(out, 1, n);
    CHECK(weir_publish(out) == WEIR_OK);
}

static void read_back(weir_client *client, long long count)
{
    weir_subscriber *in = weir_subscriber_open(client, "keyed", "start", NULL);
    CHECK(in && weir_subscriber_shard_count(in) == 4);
    while (count > 0) {
        weir_rows *rows;
        CHECK(weir_subscriber_next(in, WEIR_FOREVER, &rows) == WEIR_OK);
        for (size_t row = 0; row < weir_row_count(rows); row++, count--)
            printf("%u %s %s\n", (unsigned)weir_subscriber_shard(in), weir_get_text(rows, row, 0),
                   weir_get_text(rows, row, 1));
    }
    weir_subscriber_close(&in);
}

int main(int argc, char **argv)
{
    weir_client *client = weir_connect(NULL);
    CHECK(argc > 1 && client);
    const long long count = strtoll(argv[1], NULL, 10);
    weir_publisher *out = weir_publisher_open(client, "keyed", argc > 2 ? argv[2] : NULL);
    CHECK(out != NULL);
    weir_publisher_on_reject(out, print_rejected, stdout);
    for (long long n = 0; n < count; n++) {
        publish(out, n % 37, n);
        if (n % 5000 > 0)
            continue;
        CHECK(weir_publisher_begin_batch(out) == WEIR_OK);
        for (int more = 0; more < 3; more++)
            publish(out, 5, ++n);
        CHECK(weir_publisher_end_batch(out) == WEIR_OK);
    }
    CHECK(weir_publisher_flush(out, WEIR_FOREVER) == WEIR_REJECTED);
    const long long accepted = weir_publisher_total(out, WEIR_TOTAL_ACCEPTED);

    CHECK(weir_publisher_begin_batch(out) == WEIR_OK);
    for (int key = 0; key < 37; key++)
        publish(out, key, 0);
    CHECK(weir_publisher_end_batch(out) == WEIR_OK);
    CHECK(weir_publisher_close(&out) == WEIR_ERROR);
    CHECK_TEXT(weir_error_code(), "0A000");
    read_back(client, accepted);
    weir_disconnect(&client);
    return 0;
}
