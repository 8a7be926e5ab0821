/* Asks one query again and again, each system through its own C library:
 *
 *   ask weir|postgres|mariadb ADDRESS SQL CLIENTS ANSWERS < PARAMETERS
 *
 * Each line of the input has one call's parameters, with tabs between. The clients share the calls,
 * and each waits for its answer. All rows go to the file ANSWERS, after their call's number. */
#include <libpq-fe.h>
#include <mariadb/mysql.h>
#include <pthread.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "client/weir.h"

#define MAX_VALUES 4
#define MAX_CLIENTS 64

typedef struct {
    const char *values[MAX_VALUES];
    int count;
    size_t number;
    int64_t spent_us;
} call;

typedef struct client client;

typedef struct {
    const char *name;
    void (*open)(client *self, const char *address);
    void (*ask)(client *self, const call *asked);
} driver;

struct client {
    const driver *system;
    const char *sql;
    call *calls;
    size_t call_count;
    pthread_t thread;
    buffer answers;
    union {
        weir_client *weir;
        PGconn *postgres;
        MYSQL_STMT *mariadb;
    };
};

static void require(bool holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void add_cell(client *self, const call *asked, size_t column, const char *text)
{
    if (column == 0)
        buffer_printf(&self->answers, "\n%zu", asked->number);
    buffer_append_char(&self->answers, ',');
    buffer_append_string(&self->answers, text ? text : "");
}

static void open_weir(client *self, const char *url)
{
    self->weir = weir_connect(url);
    require(self->weir, weir_error_message());
}

static void ask_weir(client *self, const call *asked)
{
    weir_cursor *cursor =
        weir_cursor_open(self->weir, self->sql, asked->values, (size_t)asked->count);
    require(cursor, weir_error_message());
    const size_t columns = weir_column_count(weir_cursor_columns(cursor));
    weir_rows *rows;
    weir_status status;
    while ((status = weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows)) == WEIR_OK)
        for (size_t row = 0; row < weir_row_count(rows); row++)
            for (size_t column = 0; column < columns; column++)
                add_cell(self, asked, column, weir_get_text(rows, row, column));
    require(status == WEIR_DONE, weir_error_message());
    weir_cursor_close(&cursor);
}

static void open_postgres(client *self, const char *conninfo)
{
    self->postgres = PQconnectdb(conninfo);
    PGresult *prepared = PQprepare(self->postgres, "asked", self->sql, 0, NULL);
    require(PQresultStatus(prepared) == PGRES_COMMAND_OK, PQerrorMessage(self->postgres));
    PQclear(prepared);
}

static void ask_postgres(client *self, const call *asked)
{
    PGresult *rows =
        PQexecPrepared(self->postgres, "asked", asked->count, asked->values, NULL, NULL, 0);
    require(PQresultStatus(rows) == PGRES_TUPLES_OK, PQerrorMessage(self->postgres));
    for (int row = 0; row < PQntuples(rows); row++)
        for (int column = 0; column < PQnfields(rows); column++)
            add_cell(self, asked, (size_t)column, PQgetvalue(rows, row, column));
    PQclear(rows);
}

static void open_mariadb(client *self, const char *port)
{
    MYSQL *link = mysql_init(NULL);
    const bool is_open = mysql_real_connect(link, "127.0.0.1", "root", "", "bench",
                                            (unsigned)strtoul(port, NULL, 10), NULL, 0);
    require(is_open, mysql_error(link));
    self->mariadb = mysql_stmt_init(link);
    const int failed = mysql_stmt_prepare(self->mariadb, self->sql, strlen(self->sql));
    require(!failed, mysql_stmt_error(self->mariadb));
}

static void ask_mariadb(client *self, const call *asked)
{
    MYSQL_STMT *statement = self->mariadb;
    MYSQL_BIND given[MAX_VALUES] = {0}, taken[MAX_VALUES] = {0};
    char cells[MAX_VALUES][64];
    for (int at = 0; at < MAX_VALUES; at++) {
        const char *text = at < asked->count ? asked->values[at] : "";
        given[at] = (MYSQL_BIND){.buffer_type = MYSQL_TYPE_STRING,
                                 .buffer = (char *)text,
                                 .buffer_length = strlen(text)};
        taken[at] = (MYSQL_BIND){
            .buffer_type = MYSQL_TYPE_STRING, .buffer = cells[at], .buffer_length = sizeof *cells};
    }
    const bool failed = mysql_stmt_bind_param(statement, given) || mysql_stmt_execute(statement) ||
                        mysql_stmt_bind_result(statement, taken);
    require(!failed, mysql_stmt_error(statement));
    while (mysql_stmt_fetch(statement) == 0)
        for (size_t column = 0; column < mysql_stmt_field_count(statement); column++)
            add_cell(self, asked, column, cells[column]);
}

static const driver drivers[] = {
    {"weir", open_weir, ask_weir},
    {"postgres", open_postgres, ask_postgres},
    {"mariadb", open_mariadb, ask_mariadb},
};

static void *run_client(void *context)
{
    client *self = context;
    for (call *next = self->calls; next < self->calls + self->call_count; next++) {
        const int64_t start_us = clock_steady_us(clock_system());
        self->system->ask(self, next);
        next->spent_us = clock_steady_us(clock_system()) - start_us;
    }
    return NULL;
}

static int by_time_spent(const void *a, const void *b)
{
    const int64_t difference = ((const call *)a)->spent_us - ((const call *)b)->spent_us;
    return (difference > 0) - (difference < 0);
}

int main(int argc, char **argv)
{
    require(argc == 6, "usage: ask SYSTEM ADDRESS SQL CLIENTS ANSWERS < PARAMETERS");
    const driver *system = NULL;
    for (size_t at = 0; at < COUNT_OF(drivers); at++)
        system = strcmp(drivers[at].name, argv[1]) == 0 ? &drivers[at] : system;
    const size_t count = strtoul(argv[4], NULL, 10);
    require(system && count > 0 && count <= MAX_CLIENTS, "no such system, or too many clients");

    arena *memory = arena_new();
    VECTOR(call) calls = {0};
    for (char line[256]; fgets(line, sizeof line, stdin);) {
        call next = {.number = calls.count};
        char *rest = arena_strndup(memory, line, strcspn(line, "\n"));
        while (rest && next.count < MAX_VALUES)
            next.values[next.count++] = strsep(&rest, "\t");
        ARENA_PUSH(memory, calls, next);
    }
    require(calls.count > 0, "there are no parameters");

    static client clients[MAX_CLIENTS];
    for (size_t at = 0; at < count; at++) {
        const size_t first = calls.count * at / count, end = calls.count * (at + 1) / count;
        clients[at] = (client){.system = system,
                               .sql = argv[3],
                               .calls = &calls.items[first],
                               .call_count = end - first};
        system->open(&clients[at], argv[2]);
    }
    const int64_t start_us = clock_steady_us(clock_system());
    for (size_t at = 0; at < count; at++)
        pthread_create(&clients[at].thread, NULL, run_client, &clients[at]);
    for (size_t at = 0; at < count; at++)
        pthread_join(clients[at].thread, NULL);
    const double seconds = (double)(clock_steady_us(clock_system()) - start_us) / 1e6;

    FILE *answers = fopen(argv[5], "we");
    require(answers, "cannot write the answers");
    for (size_t at = 0; at < count; at++)
        fputs(buffer_string(&clients[at].answers), answers);
    require(fclose(answers) == 0, "cannot write the answers");
    qsort(calls.items, calls.count, sizeof(call), by_time_spent);
    const call *median = &calls.items[calls.count / 2];
    printf("{\"median_ms\": %g, \"calls_a_second\": %g}\n", (double)median->spent_us / 1e3,
           (double)calls.count / seconds);
    return 0;
}
