#include "topics/multicast/sender.h"

#include <sodium.h>

#include "base/type.h"

/* What may leave at once after a pause, such as a long step of the partition. That also bounds
 * how long sealing holds the partition up. */
#define BURST_US (100 * MILLISECOND_US)
#define LEAST_PAUSE_US MILLISECOND_US

struct multicast_sender {
    platform host;
    net_socket *socket;
    int64_t rate_bytes;
    multicast_totals *totals;
    piece_sealer sealer;

    VECTOR(buffer) frames; /* those before `first` have left */
    size_t first, offset;  /* of the next byte to leave */
    int64_t free_at_us;    /* when the rate allows the next piece */
    buffer content, piece;
};

multicast_sender *multicast_sender_new(const platform *host, uint64_t topic_id,
                                       const net_group *group, multicast_totals *totals, error *err)
{
    net_socket *socket = host->net->open_group(host->net, NET_PUBLISHER, group, 0, err);
    if (!socket)
        return NULL;
    multicast_sender *self = NEW(multicast_sender);
    *self = (multicast_sender){
        .host = *host, .socket = socket, .rate_bytes = group->rate_bytes, .totals = totals};
    piece_sealer_start(&self->sealer, topic_id);
    return self;
}

static void drop_queue(multicast_sender *self)
{
    VECTOR_EACH (each, self->frames)
        buffer_free(each);
    self->frames.count = self->first = self->offset = 0;
    self->totals->queued_bytes = 0;
}

void multicast_sender_destroy(multicast_sender **self)
{
    multicast_sender *it = *self;
    if (!it)
        return;
    it->host.net->close(it->host.net, &it->socket);
    drop_queue(it);
    VECTOR_FREE(it->frames);
    buffer_free(&it->content);
    buffer_free(&it->piece);
    sodium_memzero(&it->sealer, sizeof it->sealer);
    free(it);
    *self = NULL;
}

/* Dropping the oldest, and all of it, makes one hole and leaves subscribers up to date. */
void multicast_sender_add(multicast_sender *self, slice frame)
{
    const int64_t limit = self->rate_bytes * MULTICAST_BACKLOG_SECONDS, size = (int64_t)frame.size;
    if (size > MIN(limit, PIECE_MAX_FRAME_BYTES)) {
        self->totals->skipped_bytes += size;
        return;
    }
    if (self->totals->queued_bytes + size > limit) {
        self->totals->skipped_bytes += self->totals->queued_bytes;
        drop_queue(self);
    }
    buffer copy = {0};
    buffer_append(&copy, frame.data, frame.size);
    VECTOR_PUSH(self->frames, copy);
    self->totals->queued_bytes += size;
}

static void fill_content(multicast_sender *self)
{
    while (self->first < self->frames.count) {
        buffer *frame = &self->frames.items[self->first];
        const size_t taken = piece_add_part(&self->content, buffer_slice(frame), self->offset);
        self->totals->queued_bytes -= (int64_t)taken;
        self->offset += taken;
        if (self->offset < frame->size)
            break;
        buffer_free(frame);
        self->first++;
        self->offset = 0;
    }
    if (self->first > self->frames.count / 2) {
        self->frames.count -= self->first;
        memmove(self->frames.items, self->frames.items + self->first,
                self->frames.count * sizeof *self->frames.items);
        self->first = 0;
    }
}

int64_t multicast_sender_step(multicast_sender *self)
{
    if (self->frames.count == 0 && self->piece.size == 0)
        return DEADLINE_NEVER;
    const int64_t now_us = clock_steady_us(self->host.clock);
    self->free_at_us = MAX(self->free_at_us, now_us - BURST_US);
    while (self->frames.count > 0 || self->piece.size > 0) {
        if (self->free_at_us > now_us)
            return MAX(self->free_at_us, now_us + LEAST_PAUSE_US);
        /* A piece that the socket has refused is tried again as it is. */
        if (self->piece.size == 0) {
            self->content.size = 0;
            fill_content(self);
            piece_seal(&self->sealer, buffer_slice(&self->content), &self->piece);
        }
        if (!self->host.net->send(self->host.net, self->socket, (slice){0},
                                  buffer_slice(&self->piece)))
            return now_us + LEAST_PAUSE_US;
        self->totals->sent_bytes += (int64_t)self->piece.size;
        self->free_at_us += (int64_t)self->piece.size * SECOND_US / self->rate_bytes;
        self->piece.size = 0;
    }
    return DEADLINE_NEVER;
}

const piece_sealer *multicast_sender_keys(const multicast_sender *self)
{
    return &self->sealer;
}

void multicast_sender_change_keys(multicast_sender *self)
{
    piece_sealer_start(&self->sealer, self->sealer.topic_id);
    if (self->piece.size > 0)
        piece_seal(&self->sealer, buffer_slice(&self->content), &self->piece);
}
