#include "tests/support/topics/scripted_owner.h"

#include <stdio.h>

#include "tests/support/base/rows.h"
#include "topics/message.h"

#define SNAPSHOT_ROWS 10

scripted_owner *scripted_owner_new(uint64_t seed)
{
    scripted_owner *self = NEW(scripted_owner);
    self->topic = relation_from_text(SCRIPTED_TOPIC_ID, "numbers", "n bigint", NULL);
    self->epoch = 1;
    self->watermark_us = WATERMARK_NONE;
    self->first_retained = 1;
    self->batches_per_read = 3;
    self->chance = (rng){seed};
    self->memory = arena_new();
    return self;
}

void scripted_owner_destroy(scripted_owner **self)
{
    scripted_owner_stop(*self);
    relation_release(&(*self)->topic);
    VECTOR_FREE((*self)->values);
    VECTOR_FREE((*self)->batch_ends);
    VECTOR_FREE((*self)->staged);
    arena_destroy(&(*self)->memory);
    free(*self);
    *self = NULL;
}

void scripted_owner_start(scripted_owner *self, net *network, const char *requests,
                          const char *live)
{
    error err;
    self->network = network;
    assert_ok(self->server = network->open(network, NET_SERVER, 0, &err), err);
    assert_ok(network->attach(network, self->server, requests, &err), err);
    assert_ok(self->outlet = publisher_new(network, &err), err);
    assert_ok(publisher_bind_live(self->outlet, live, &err), err);
}

void scripted_owner_stop(scripted_owner *self)
{
    if (!self->network)
        return;
    publisher_destroy(&self->outlet);
    self->network->close(self->network, &self->server);
    self->network->destroy(self->network);
    self->network = NULL;
    self->open_cursors = self->staged.count = self->staged_seq = 0;
    self->cursor++;
}

static uint64_t head_seq(const scripted_owner *self)
{
    return self->values.count + 1;
}

static slice encode(scripted_owner *self, uint64_t seq, uint64_t end)
{
    batch *rows = batch_new(&self->topic->schema, (uint32_t)(end - seq), self->memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        rows->columns[0].ints[row] = self->values.items[seq - 1 + row];
    rows->header.topic_id = SCRIPTED_TOPIC_ID;
    rows->header.epoch = self->epoch;
    rows->header.seq = seq;
    rows->header.watermark_us = seq == end ? self->watermark_us : WATERMARK_NONE;
    buffer out = {0};
    frame_encode(rows, false, &out);
    slice kept = {arena_copy(self->memory, out.data, out.size), out.size};
    buffer_free(&out);
    return kept;
}

static slice encode_head(scripted_owner *self)
{
    return encode(self, head_seq(self), head_seq(self));
}

void scripted_owner_append(scripted_owner *self, uint32_t events)
{
    uint64_t first = head_seq(self);
    for (uint32_t i = 0; i < events; i++)
        VECTOR_PUSH(self->values, (int64_t)(first + i));
    VECTOR_PUSH(self->batch_ends, head_seq(self));
    if (self->network)
        publisher_send(self->outlet, self->topic, encode(self, first, head_seq(self)));
}

void scripted_owner_heartbeat(scripted_owner *self)
{
    if (self->network)
        publisher_send(self->outlet, self->topic, encode_head(self));
}

static void answer_read(scripted_owner *self, map_reader *request, map_writer *answer)
{
    const msgpack_object *from = map_find(request->map, "from"), *asked = map_find(from, "seq");
    uint64_t seq = asked                                             ? asked->via.u64
                   : strcmp(map_string(request, "from"), "now") == 0 ? head_seq(self)
                                                                     : self->first_retained;
    if (seq < self->first_retained) {
        map_writer gap = map_begin(map_key(answer, "gap"));
        pack_uint(map_key(&gap, "missed"), self->first_retained - seq);
        pack_string(map_key(&gap, "message"), "events have expired");
        seq = self->first_retained;
    }
    size_t first = 0;
    while (first < self->batch_ends.count && self->batch_ends.items[first] <= seq)
        first++;
    size_t count = MIN(self->batch_ends.count - first, self->batches_per_read);
    const uint64_t until = (uint64_t)map_int_or(request, "until", INT64_MAX);
    while (count > 1 && self->batch_ends.items[first + count - 2] >= until)
        count--;
    self->reads++;
    self->batches_read += count;
    pack_uint(map_key(answer, "epoch"), self->epoch);
    pack_uint(map_key(answer, "seq"), seq);
    pack_bytes(map_key(answer, "head"), encode_head(self));
    pack_array(map_key(answer, "batches"), count);
    for (size_t at = first; at < first + count; at++)
        pack_bytes(answer->out, encode(self, at > 0 ? self->batch_ends.items[at - 1] : 1,
                                       self->batch_ends.items[at]));
}

static void answer_listen(scripted_owner *self, map_reader *request, map_writer *answer)
{
    listener_report report;
    assert_ok(listener_report_read(request, &report), request->err);
    multicast_station *station = publisher_station(self->outlet, SCRIPTED_TOPIC_ID);
    if (station) {
        const multicast_offer offer = multicast_station_listen(station, &report, self->holder);
        multicast_offer_pack(&offer, answer);
    }
}

/* As a table, the topic has a row for each event. */
static void answer_snapshot(scripted_owner *self, map_writer *answer)
{
    self->open_cursors++;
    self->snapshot_next = 1;
    self->snapshot_end = head_seq(self);
    pack_uint(map_key(answer, "cursor"), ++self->cursor);
    pack_bytes(map_key(answer, "head"), encode_head(self));
}

static bool answer_fetch(scripted_owner *self, map_reader *request, map_writer *answer, error *err)
{
    if (map_uint(request, "cursor") != self->cursor)
        return error_set(err, SQLSTATE_NO_CURSOR, "no such cursor");
    uint64_t end = MIN(self->snapshot_next + SNAPSHOT_ROWS, self->snapshot_end);
    pack_array(map_key(answer, "batches"), 1);
    pack_bytes(answer->out, encode(self, self->snapshot_next, end));
    pack_bool(map_key(answer, "done"), end == self->snapshot_end);
    self->snapshot_next = end;
    return true;
}

static bool commit_staged(scripted_owner *self, uint64_t seq, map_writer *answer, error *err)
{
    if (seq > self->producer_seq)
        return error_set(err, SQLSTATE_SEQUENCE, "the producer skipped numbers");
    size_t held = MIN(self->producer_seq - seq, self->staged.count), refused = 0;
    for (size_t at = held; at < self->staged.count; at++)
        refused += self->staged.items[at] < 0;
    pack_uint(map_key(answer, "accepted"), self->staged.count - refused);
    pack_uint(map_key(answer, "duplicates"), held);
    pack_array(map_key(answer, "rejected"), refused);
    for (size_t at = held; at < self->staged.count; at++, self->producer_seq++) {
        if (self->staged.items[at] >= 0) {
            VECTOR_PUSH(self->values, self->staged.items[at]);
            continue;
        }
        map_writer item = map_begin(answer->out);
        pack_uint(map_key(&item, "index"), at);
        pack_string(map_key(&item, "reason"), "under zero");
    }
    if (held + refused < self->staged.count)
        VECTOR_PUSH(self->batch_ends, head_seq(self));
    return true;
}

static bool answer_publish(scripted_owner *self, map_reader *request, map_writer *answer,
                           error *err)
{
    const char *name = map_string(request, "producer");
    if (strcmp(name, self->producer) != 0) {
        snprintf(self->producer, sizeof self->producer, "%s", name);
        self->producer_seq = 1;
    }
    frame sent;
    assert_ok(frame_open(map_bytes(request, "batch"), &sent, err), err);
    const batch *rows =
        frame_decode(&sent, &self->topic->schema, FRAME_FOREIGN, 1 << 20, self->memory, err);
    assert_ok(rows, err);

    uint64_t seq = map_uint(request, "seq");
    if (self->staged_seq == 0 || self->staged_seq == seq) {
        self->staged_seq = seq;
        self->staged.count = 0;
    }
    bool ok = seq == self->staged_seq + self->staged.count ||
              error_set(err, SQLSTATE_SEQUENCE, "the transaction skipped numbers");
    for (uint32_t row = 0; row < rows->rows; row++)
        VECTOR_PUSH(self->staged, rows->columns[0].ints[row]);
    if (ok && map_flag(request, "more")) {
        pack_bool(map_key(answer, "staged"), true);
        return true;
    }
    ok = ok && commit_staged(self, self->staged_seq, answer, err);
    self->staged_seq = 0;
    return ok;
}

static bool answer_request(scripted_owner *self, slice body, buffer *out, error *err)
{
    map_reader request = map_read(message_parse(body, self->memory, err), self->memory, err);
    map_writer answer = map_begin(out);
    const char *op = map_string(&request, "op");
    if (rng_chance(&self->chance, self->refuse_percent))
        return error_set(err, self->refusal, "refused on purpose");
    bool ok = true;
    if (strcmp(op, "read") == 0)
        answer_read(self, &request, &answer);
    else if (strcmp(op, "listen") == 0)
        answer_listen(self, &request, &answer);
    else if (strcmp(op, "snapshot") == 0)
        answer_snapshot(self, &answer);
    else if (strcmp(op, "fetch") == 0)
        ok = answer_fetch(self, &request, &answer, err);
    else if (strcmp(op, "publish") == 0)
        ok = answer_publish(self, &request, &answer, err);
    else if (strcmp(op, "close") == 0)
        self->open_cursors -= self->open_cursors > 0;
    else
        pack_string(map_key(&answer, "echo"), op);
    assert_ok(!request.failed, err);
    return ok;
}

void scripted_owner_step(scripted_owner *self)
{
    net_message message;
    buffer out = {0};
    while (self->network && self->network->receive(self->network, self->server, &message)) {
        self->requests++;
        if (self->is_mute)
            continue;
        error err;
        out.size = 0;
        if (!answer_request(self, message.body, &out, &err)) {
            out.size = 0;
            pack_error(&out, &err);
        }
        self->network->send(self->network, self->server, message.label, buffer_slice(&out));
    }
    buffer_free(&out);
    arena_reset(self->memory);
}
