#include "broker/etcd/journal.h"

#include <inttypes.h>
#include <xxhash.h>

#include "broker/etcd/wire.h"
#include "topics/directory.h"

#define FORMAT_VERSION 1
/* A request has one piece, and etcd takes 1.5 MiB unless it is told otherwise. */
#define PIECE_BYTES (256 << 10)
#define PIECES_PER_READ 32
/* The catalog is written whole again after this many changes, or once they outweigh it. */
#define MAX_CHANGES 100
#define RETRY_US (200 * MILLISECOND_US)

struct journal {
    etcd_link *link;
    const etcd_keys *keys;
    const seal *key;
    uint64_t lease;
    clock_source *clock;

    journal_state state;
    bool is_waiting, is_troubled;
    int64_t retry_at_us;
    error trouble;

    catalog *stored;
    journal_head head;
    buffer head_text;
    size_t whole_bytes, change_bytes, changes;

    /* The read or the write that is under way. */
    catalog *writing; /* NULL for a read */
    buffer packed;
    size_t sent_bytes;
    journal_head reached;
    buffer request; /* kept until it is answered, since a repeat must have the same bytes */
    arena *scratch;
};

bool journal_head_read(slice text, const seal *key, journal_head *out, error *err)
{
    *out = (journal_head){0};
    if (!text.size)
        return true;
    arena *memory = arena_new();
    const json_node *head = json_parse(text, memory, err);
    const uint64_t format = etcd_number(head, "format"), sealed = etcd_number(head, "seal");
    *out = (journal_head){etcd_number(head, "cluster_id"), etcd_number(head, "version"),
                          etcd_number(head, "first"), etcd_number(head, "end"),
                          etcd_number(head, "checksum")};
    arena_destroy(&memory);
    if (format > FORMAT_VERSION)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "it has format version %" PRIu64 ", and this Weir reads up to %d", format,
                         FORMAT_VERSION);
    if (!format || !out->cluster_id || out->first >= out->end)
        return error_set(err, SQLSTATE_DAMAGED, "its head is not that of a catalog");
    if (sealed != key->fingerprint)
        return error_set(err, SQLSTATE_WRONG_STATE, "%s",
                         !sealed            ? "it is not encrypted, so leave out --etcd-secret"
                         : key->fingerprint ? "it was encrypted with another --etcd-secret"
                                            : "it is encrypted, and needs --etcd-secret");
    return true;
}

static slice format_head(const journal *self, const journal_head *head)
{
    return slice_of(arena_printf(self->scratch,
                                 "{\"format\":%d,\"cluster_id\":\"%" PRIu64
                                 "\",\"version\":%" PRIu64 ",\"first\":%" PRIu64 ",\"end\":%" PRIu64
                                 ",\"checksum\":\"%" PRIu64 "\",\"seal\":\"%" PRIu64 "\"}",
                                 FORMAT_VERSION, head->cluster_id, head->version, head->first,
                                 head->end, head->checksum, self->key->fingerprint));
}

static void give_up(journal *self, const error *cause)
{
    self->state = JOURNAL_DAMAGED;
    self->is_troubled = true;
    self->trouble = *cause;
}

journal *journal_new(etcd_link *link, const etcd_keys *keys, const seal *key, uint64_t lease,
                     slice head, clock_source *clock)
{
    journal *self = NEW(journal);
    *self = (journal){.link = link,
                      .keys = keys,
                      .key = key,
                      .lease = lease,
                      .clock = clock,
                      .state = head.size ? JOURNAL_BUSY : JOURNAL_IDLE,
                      .scratch = arena_new()};
    buffer_append(&self->head_text, head.data, head.size);
    error err;
    if (!journal_head_read(head, key, &self->head, &err))
        give_up(self, &err);
    self->reached.end = self->head.first;
    return self;
}

void journal_destroy(journal **self)
{
    journal *it = *self;
    if (!it)
        return;
    etcd_link_cancel(it->link, it);
    catalog_destroy(&it->stored);
    catalog_destroy(&it->writing);
    buffer_free(&it->head_text);
    buffer_free(&it->packed);
    buffer_free(&it->request);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

static const char *piece_key(const journal *self, uint64_t number)
{
    return etcd_piece_key(self->keys, number, self->scratch);
}

static void pass_piece(journal *self, slice plain)
{
    self->reached.checksum = XXH3_64bits_withSeed(plain.data, plain.size, self->reached.checksum);
    self->reached.end++;
}

static void count_record(journal *self, size_t bytes, bool is_whole)
{
    self->changes = is_whole ? 0 : self->changes + 1;
    self->change_bytes = is_whole ? 0 : self->change_bytes + bytes;
    if (is_whole)
        self->whole_bytes = bytes;
}

static bool replay(journal *self, error *err)
{
    if (self->reached.checksum != self->head.checksum)
        return error_set(err, SQLSTATE_DAMAGED, "its checksum is wrong");
    catalog *known = catalog_new();
    for (slice rest = buffer_slice(&self->packed); known && rest.size > 0;) {
        size_t size = 0;
        const bool is_whole = known->version == 0;
        const msgpack_object *record =
            message_measure(rest, &size, err)
                ? message_parse((slice){rest.data, size}, self->scratch, err)
                : NULL;
        catalog *next = record ? unpack_catalog(record, known, err) : NULL;
        catalog_destroy(&known);
        known = next;
        count_record(self, size, is_whole);
        rest = (slice){rest.data + size, rest.size - size};
        arena_reset(self->scratch);
    }
    self->stored = known;
    self->state = JOURNAL_IDLE;
    buffer_free(&self->packed);
    return known != NULL;
}

static uint64_t page_end(const journal *self)
{
    return self->reached.end + MIN(self->head.end - self->reached.end, PIECES_PER_READ);
}

static bool take_page(journal *self, const json_node *pair, error *err)
{
    for (const uint64_t end = page_end(self); self->reached.end < end; pair = pair->next) {
        const char *key = piece_key(self, self->reached.end);
        const size_t start = self->packed.size;
        if (!pair || !slice_is(etcd_bytes(pair, "key", self->scratch), key))
            return error_set(err, SQLSTATE_DAMAGED, "the key %s is missing", key);
        if (!seal_open(self->key, self->reached.end, etcd_bytes(pair, "value", self->scratch),
                       &self->packed))
            return error_set(err, SQLSTATE_DAMAGED, "the key %s has been changed", key);
        pass_piece(self, (slice){buffer_string(&self->packed) + start, self->packed.size - start});
    }
    return self->reached.end < self->head.end || replay(self, err);
}

static void finish_write(journal *self)
{
    const slice text = format_head(self, &self->reached);
    count_record(self, self->packed.size, self->reached.first == self->head.end);
    self->head = self->reached;
    self->head_text.size = 0;
    buffer_append(&self->head_text, text.data, text.size);
    catalog_destroy(&self->stored);
    self->stored = self->writing;
    self->writing = NULL;
    self->state = JOURNAL_IDLE;
    buffer_free(&self->packed);
}

static void on_answer(void *context, const json_node *answer, const error *failure)
{
    journal *self = context;
    self->is_waiting = false;
    self->is_troubled = failure != NULL;
    if (failure) {
        self->trouble = *failure;
        self->retry_at_us = clock_steady_us(self->clock) + RETRY_US;
        return;
    }
    buffer_free(&self->request);
    const json_node *found = etcd_pairs(answer, 0);
    const bool is_last = self->writing && self->sent_bytes == self->packed.size;
    error err;
    /* The head is the new one already if an earlier attempt got through. */
    if (is_last && (etcd_succeeded(answer) || slice_equal(etcd_bytes(found, "value", self->scratch),
                                                          format_head(self, &self->reached))))
        finish_write(self);
    else if (!etcd_succeeded(answer))
        self->state = JOURNAL_FENCED;
    else if (!self->writing && !take_page(self, found, &err))
        give_up(self, &err);
    arena_reset(self->scratch);
}

static void add_piece(journal *self, buffer *operations)
{
    const slice plain = {self->packed.data + self->sent_bytes,
                         MIN(self->packed.size - self->sent_bytes, PIECE_BYTES)};
    buffer closed = {0};
    seal_close(self->key, self->reached.end, plain, &closed);
    etcd_put(operations, piece_key(self, self->reached.end), buffer_slice(&closed), 0);
    buffer_free(&closed);
    pass_piece(self, plain);
    self->sent_bytes += plain.size;
    if (self->sent_bytes < self->packed.size)
        return;
    etcd_put(operations, self->keys->head, format_head(self, &self->reached), 0);
    /* What the head no longer names, and what a broker that was interrupted has left. */
    if (self->reached.first > 0)
        etcd_delete(operations, piece_key(self, 0), piece_key(self, self->reached.first));
    etcd_delete(operations, piece_key(self, self->reached.end), piece_key(self, UINT64_MAX));
}

static void prepare_request(journal *self)
{
    etcd_txn txn = {0};
    etcd_if_lease(&txn, self->keys->leader, self->lease);
    if (self->head_text.size)
        etcd_if_value(&txn, self->keys->head, buffer_slice(&self->head_text));
    else
        etcd_if_absent(&txn, self->keys->head);
    if (self->writing)
        add_piece(self, &txn.then);
    else
        etcd_get(&txn.then, piece_key(self, self->reached.end), piece_key(self, page_end(self)));
    etcd_get(&txn.otherwise, self->keys->head, NULL);
    etcd_txn_finish(&txn, &self->request);
    arena_reset(self->scratch);
}

int64_t journal_step(journal *self)
{
    if (self->state != JOURNAL_BUSY || self->is_waiting)
        return DEADLINE_NEVER;
    if (clock_steady_us(self->clock) < self->retry_at_us)
        return self->retry_at_us;
    if (!self->request.size)
        prepare_request(self);
    etcd_link_call(self->link, "kv/txn", buffer_slice(&self->request), on_answer, self);
    self->is_waiting = true;
    return DEADLINE_NOW;
}

void journal_write(journal *self, const catalog *next)
{
    ASSERT(self->state == JOURNAL_IDLE && next->version > self->head.version);
    const bool is_whole =
        !self->stored || self->changes >= MAX_CHANGES || self->change_bytes > self->whole_bytes;
    pack_catalog_with_secrets(&self->packed, next, is_whole ? 0 : self->stored->version);
    self->writing = catalog_copy(next);
    self->sent_bytes = 0;
    self->reached = (journal_head){.cluster_id = next->cluster_id,
                                   .version = next->version,
                                   .first = is_whole ? self->head.end : self->head.first,
                                   .end = self->head.end,
                                   .checksum = is_whole ? 0 : self->head.checksum};
    self->state = JOURNAL_BUSY;
}

journal_state journal_status(const journal *self)
{
    return self->state;
}

const error *journal_trouble(const journal *self)
{
    return self->is_troubled ? &self->trouble : NULL;
}

const catalog *journal_stored(const journal *self)
{
    return self->stored;
}
