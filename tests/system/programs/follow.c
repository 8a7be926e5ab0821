/* follow FROM COUNT [NAME]: reads that many events of the stream "numbers", which must count up.
 * Prints the first, the last, and the position after it. */
#include "tests/system/programs/check.h"

int main(int argc, char **argv)
{
    weir_client *client = weir_connect(NULL);
    CHECK(argc > 2 && client);
    const char *name = argc > 3 ? argv[3] : NULL;
    weir_subscriber *in = weir_subscriber_open(client, "numbers", argv[1], name);
    CHECK(in != NULL);
    long long first = 0, last = 0, left = strtoll(argv[2], NULL, 10);
    size_t row = 0;
    while (left > 0) {
        weir_rows *rows;
        CHECK(weir_subscriber_next(in, WEIR_FOREVER, &rows) == WEIR_OK);
        for (row = 0; row < weir_row_count(rows) && left > 0; row++, left--) {
            CHECK(first == 0 || weir_get_int(rows, row, 0) == last + 1);
            last = weir_get_int(rows, row, 0);
            first = first ? first : last;
        }
    }
    CHECK(!name || weir_subscriber_save(in, row) == WEIR_OK);
    printf("%lld %lld %s\n", first, last, weir_subscriber_position(in, row));
    weir_subscriber_close(&in);
    weir_disconnect(&client);
    return 0;
}
