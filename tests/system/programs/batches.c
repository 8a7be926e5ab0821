/* batches SIZE...: publishes an atomic batch of each size to the stream "parts", with a loose event
 * before each, and then tries what must not be stored. Prints what a CALL gives and raises. */
#include "tests/system/programs/check.h"

static void publish(weir_publisher *out, long long count)
{
    for (long long n = 1; n <= count; n++) {
        weir_set_int(out, 0, n);
        CHECK(weir_publish(out) == WEIR_OK);
    }
}

static void publish_batches(weir_client *client, char **sizes)
{
    weir_publisher *out = weir_publisher_open(client, "parts", NULL);
    CHECK(weir_publisher_end_batch(out) == WEIR_ERROR);
    for (; *sizes; sizes++) {
        publish(out, 1);
        CHECK(weir_publisher_begin_batch(out) == WEIR_OK);
        publish(out, strtoll(*sizes, NULL, 10));
        CHECK(weir_publisher_begin_batch(out) == WEIR_ERROR);
        CHECK(weir_publisher_flush(out, WEIR_FOREVER) == WEIR_OK);
        CHECK(weir_publisher_end_batch(out) == WEIR_OK);
    }
    CHECK(weir_publisher_begin_batch(out) == WEIR_OK);
    publish(out, 10000);
    CHECK(weir_publisher_close(&out) == WEIR_ERROR);
    CHECK_TEXT(weir_error_code(), "55000");
}

static void publish_bad_batch(weir_client *client)
{
    weir_publisher *out = weir_publisher_open(client, "parts", NULL);
    CHECK(weir_publisher_begin_batch(out) == WEIR_OK);
    publish(out, 2);
    weir_set_text(out, 0, "three");
    CHECK(weir_publish(out) == WEIR_REJECTED);
    CHECK(weir_publisher_end_batch(out) == WEIR_OK);
    CHECK(weir_publisher_close(&out) == WEIR_ERROR);
    CHECK(strstr(weir_error_message(), "three") != NULL);
}

static void print_raised(void *context, const char *level, const char *code, const char *message)
{
    fprintf(context, "%s %s %s\n", level, code, message);
}

static void call(weir_client *client)
{
    weir_on_raise(client, print_raised, stdout);
    CHECK(weir_exec(client, "DO $$ BEGIN RAISE WARNING 'first'; END $$", NULL, 0, NULL) == WEIR_OK);
    weir_cursor *cursor = weir_cursor_open(client, "CALL twice($1)", (const char *[]){"21"}, 1);
    weir_rows *rows;
    CHECK(cursor && weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows) == WEIR_OK);
    puts(weir_row_json(rows, 0));
    weir_cursor_close(&cursor);
}

int main(int argc, char **argv)
{
    weir_client *client = weir_connect(NULL);
    CHECK(argc > 1 && client);
    publish_batches(client, argv + 1);
    publish_bad_batch(client);
    call(client);
    weir_disconnect(&client);
    return 0;
}
