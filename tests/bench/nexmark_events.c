/* Writes one of Nexmark's three streams as CSV: nexmark_events person|auction|bid FIRST COUNT.
 *
 * FIRST and COUNT number the events of all three. Of every 50, one is a person, three are auctions
 * and 46 are bids, at 10,000 a second. Each event follows from its number alone. */
#include <math.h>
#include <stdio.h>

#include "base/value_text.h"

#define CYCLE 50
#define AUCTIONS_PER_CYCLE 3
#define EVENTS_PER_MS 10
#define START_US INT64_C(1735718340000000) /* 2025-01-01 07:59, so that the hour changes */
#define FIRST_ID 1000
#define OPEN_AUCTIONS 100
#define ACTIVE_PEOPLE 1000
#define HOT_SPACING 100
#define MAX_AUCTION_MS 333
#define FLUSH_BYTES (1 << 16)

typedef struct {
    buffer line;
    uint64_t number, chance;
    buffer time;
    uint64_t time_ms;
} generator;

/* SplitMix64. */
static uint64_t draw(generator *self, uint64_t bound)
{
    uint64_t bits = self->chance += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % bound;
}

static void put(generator *self, const char *text)
{
    buffer_append_string(&self->line, text);
}

static void put_number(generator *self, uint64_t number, const char *after)
{
    value_format(TYPE_BIGINT, &(value){.as_int = (int64_t)number}, &self->line);
    put(self, after);
}

static void put_letters(generator *self, size_t count, const char *after)
{
    char *out = buffer_reserve(&self->line, count);
    for (uint64_t at = 0, bits = 0; at < count; at++, bits /= 26) {
        bits = at % 12 ? bits : draw(self, UINT64_MAX);
        out[at] = (char)('a' + bits % 26);
    }
    self->line.size += count;
    put(self, after);
}

static void put_time(generator *self, uint64_t later_ms)
{
    const uint64_t time_ms = self->number / EVENTS_PER_MS + later_ms;
    if (time_ms != self->time_ms || self->time.size == 0) {
        self->time.size = 0;
        self->time_ms = time_ms;
        value_format(TYPE_TIMESTAMP, &(value){.as_int = START_US + (int64_t)time_ms * 1000},
                     &self->time);
        buffer_append_char(&self->time, ',');
    }
    buffer_append(&self->line, self->time.data, self->time.size);
}

#define PUT_ONE_OF(self, ...)                                                                      \
    put(self, (const char *[]){__VA_ARGS__}[draw(self, COUNT_OF(((const char *[]){__VA_ARGS__})))])

/* The hot id, `hot_quarters` times in four; or else one of the latest `recent`. */
static uint64_t pick(generator *self, uint64_t latest, uint64_t hot_quarters, uint64_t recent)
{
    return FIRST_ID + (draw(self, 4) < hot_quarters ? latest - latest % HOT_SPACING
                                                    : latest - draw(self, MIN(recent, latest + 1)));
}

static uint64_t pick_person(generator *self)
{
    return pick(self, self->number / CYCLE, 3, ACTIVE_PEOPLE);
}

static uint64_t pick_price(generator *self)
{
    return (uint64_t)(100 * exp10((double)draw(self, 1 << 30) * 6 / (1 << 30)));
}

static void put_person(generator *self)
{
    put_number(self, FIRST_ID + self->number / CYCLE, ",");
    PUT_ONE_OF(self, "Ada ", "Ben ", "Cleo ", "Dev ", "Eve ", "Finn ", "Gus ", "Hana ");
    put_letters(self, 7, ",");
    put_letters(self, 7, "@");
    put_letters(self, 5, ".example,");
    put_number(self, 1000000000000000 + draw(self, 9000000000000000), ",");
    PUT_ONE_OF(self, "Phoenix,", "Fresno,", "Boise,", "Portland,", "Bend,", "Seattle,", "Casper,");
    PUT_ONE_OF(self, "AZ,", "CA,", "ID,", "OR,", "WA,", "WY,");
    put_time(self, 0);
    put_letters(self, 120, "\n");
}

static void put_auction(generator *self)
{
    const uint64_t initial = pick_price(self);
    put_number(
        self, FIRST_ID + self->number / CYCLE * AUCTIONS_PER_CYCLE + self->number % CYCLE - 1, ",");
    put_letters(self, 12, ",");
    put_letters(self, 50, ",");
    put_number(self, initial, ",");
    put_number(self, initial + pick_price(self), ",");
    put_time(self, 0);
    put_time(self, 1 + draw(self, MAX_AUCTION_MS));
    put_number(self, pick_person(self), ",");
    put_number(self, 10 + draw(self, 5), ",");
    put_letters(self, 380, "\n");
}

static void put_bid(generator *self)
{
    const uint64_t latest_auction = (self->number / CYCLE + 1) * AUCTIONS_PER_CYCLE - 1;
    put_number(self, pick(self, latest_auction, 2, OPEN_AUCTIONS), ",");
    put_number(self, pick_person(self), ",");
    put_number(self, pick_price(self), ",");

    /* A channel always has the same address. */
    const uint64_t channel = draw(self, 2) ? draw(self, 4) : 4 + draw(self, 10000);
    const uint64_t chance = self->chance;
    self->chance = channel;
    if (channel < 4) {
        put(self, (const char *[]){"Web,", "Mobile,", "Kiosk,", "Phone,"}[channel]);
    } else {
        put(self, "channel-");
        put_number(self, channel, ",");
    }
    put(self, "https://bids.example/");
    for (int part = 0; part < 3; part++)
        put_letters(self, 4, "/");
    put(self, "item.htm?query=1");
    if (channel >= 4 && channel % 10 != 0) {
        put(self, "&channel_id=");
        put_number(self, channel, "");
    }
    put(self, ",");
    self->chance = chance;
    put_time(self, 0);
    put_letters(self, 68, "\n");
}

static const struct {
    const char *name, *header;
    uint64_t first, count; /* its places in the cycle */
    void (*put)(generator *self);
} streams[] = {
    {"person", "id,name,email,card,city,state,ts,extra\n", 0, 1, put_person},
    {"auction", "id,item,description,initial_bid,reserve,ts,expires,seller,category,extra\n", 1,
     AUCTIONS_PER_CYCLE, put_auction},
    {"bid", "auction,bidder,price,channel,url,ts,extra\n", 1 + AUCTIONS_PER_CYCLE,
     CYCLE - 1 - AUCTIONS_PER_CYCLE, put_bid},
};

int main(int argc, char **argv)
{
    size_t kind = 0;
    while (argc == 4 && kind < COUNT_OF(streams) && strcmp(argv[1], streams[kind].name) != 0)
        kind++;
    if (argc != 4 || kind == COUNT_OF(streams)) {
        (void)fputs("usage: nexmark_events person|auction|bid FIRST COUNT\n", stderr);
        return 2;
    }
    generator self = {.number = strtoull(argv[2], NULL, 10)};
    const uint64_t end = self.number + strtoull(argv[3], NULL, 10);
    put(&self, streams[kind].header);
    for (; self.number < end; self.number++) {
        self.chance = self.number << 20;
        if (self.number % CYCLE - streams[kind].first < streams[kind].count)
            streams[kind].put(&self);
        if (self.line.size >= FLUSH_BYTES || self.number + 1 == end) {
            (void)fwrite(self.line.data, 1, self.line.size, stdout);
            self.line.size = 0;
        }
    }
    buffer_free(&self.line);
    buffer_free(&self.time);
    return fflush(stdout) != 0 || ferror(stdout);
}
