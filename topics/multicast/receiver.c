#include "topics/multicast/receiver.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

/* Four heartbeats. After this it asks the owner, and again after each such time. */
#define SILENCE_US SECOND_US
#define MAX_SILENT_REPLIES 2
/* After a fall-back, how long multicast must arrive before it is trusted again. */
#define PROBATION_US (2 * SECOND_US)
#define LEAST_ASK_GAP_US (100 * MILLISECOND_US)
#define SPREAD_A_LISTENER_US (2 * MILLISECOND_US)
#define MAX_SPREAD_LISTENERS 500
/* So that a flood of strangers' pieces does not keep the caller from its other work. */
#define MAX_PIECES_A_CALL 256
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 30 * SECOND_US})

struct multicast_receiver {
    platform host;
    channel *owner;
    const char *topic_name;
    listener_report report;

    bool is_asking, has_news; /* the owner should hear from it soon */
    int64_t asked_us, prompted_us;
    multicast_offer offer;
    bool is_offer_new; /* it has yet to be acted on */

    net_socket *socket;
    net_group group; /* that the socket has joined */
    bool is_resting, has_more;
    piece_opener opener;
    buffer content;
    slice unread; /* of the content */
    frame_assembler assembler;

    int64_t heard_us, heard_since_us; /* the last piece, and the first since any silence */
    int silent_replies;               /* in a row, with no piece between them */
    int64_t silent_reply_us;
};

static int64_t now_us(const multicast_receiver *self)
{
    return clock_steady_us(self->host.clock);
}

multicast_receiver *multicast_receiver_new(const platform *host, channel *owner, uint64_t topic_id,
                                           const char *topic_name, const char *own_name)
{
    multicast_receiver *self = NEW(multicast_receiver);
    self->host = *host;
    self->owner = owner;
    self->topic_name = topic_name;
    self->opener.topic_id = topic_id;
    self->report.id = clock_random(host->clock);
    TERMS_SET(self->report.name, own_name);
    self->has_news = true;
    self->asked_us = self->prompted_us = now_us(self) - LISTEN_PERIOD_US;
    self->heard_us = self->silent_reply_us = now_us(self) - SILENCE_US;
    return self;
}

static void tell_owner(multicast_receiver *self, reply_handler *handle, void *context)
{
    buffer request = {0};
    map_writer map = request_begin(&request, "listen");
    pack_uint(map_key(&map, "topic_id"), self->opener.topic_id);
    listener_report_pack(&self->report, &map);
    channel_call(self->owner, buffer_slice(&request), TIMEOUTS, handle, context);
    buffer_free(&request);
}

static void close_socket(multicast_receiver *self)
{
    if (self->socket)
        self->host.net->close(self->host.net, &self->socket);
    self->unread.size = 0;
    self->has_more = false;
    frame_assembler_forget(&self->assembler);
}

void multicast_receiver_destroy(multicast_receiver **self)
{
    multicast_receiver *it = *self;
    if (!it)
        return;
    channel_cancel(it->owner, it);
    it->report.state = LISTENER_GONE;
    tell_owner(it, NULL, NULL);
    close_socket(it);
    buffer_free(&it->content);
    buffer_free(&it->assembler.frame);
    sodium_memzero(it, sizeof *it);
    free(it);
    *self = NULL;
}

static void enter(multicast_receiver *self, listener_state state, const char *reason)
{
    const listener_state before = self->report.state;
    TERMS_SET(self->report.reason, reason);
    if (state == before)
        return;
    self->report.state = state;
    self->report.fallbacks += state == LISTENER_FALLBACK;
    self->has_news = true;
    if (state == LISTENER_FALLBACK)
        platform_report(&self->host, self->report.name, "\"%s\" falls back to tcp: %s",
                        self->topic_name, reason);
    else if (state == LISTENER_MULTICAST && before == LISTENER_FALLBACK)
        platform_report(&self->host, self->report.name, "\"%s\" comes by multicast again",
                        self->topic_name);
}

static void set_tuned(multicast_receiver *self, bool is_tuned)
{
    self->has_news |= is_tuned != self->report.is_tuned;
    self->report.is_tuned = is_tuned;
}

static void keep_offer(void *context, const reply *answer)
{
    multicast_receiver *self = context;
    self->is_asking = false;
    if (answer->failure && failure_is_transient(answer->failure))
        return;
    error err;
    arena *memory = arena_new();
    map_reader map = map_read(answer->map, memory, &err);
    if (answer->failure || !multicast_offer_read(&map, &self->offer)) {
        self->offer = (multicast_offer){.kind = OFFER_REFUSED};
        TERMS_SET(self->offer.refusal, answer->failure ? answer->failure->message : err.message);
    }
    arena_destroy(&memory);
    self->is_offer_new = true;
}

static int64_t next_ask_us(const multicast_receiver *self)
{
    if (self->has_news)
        return self->asked_us + LEAST_ASK_GAP_US;
    const int64_t renew_us = self->asked_us + LISTEN_PERIOD_US;
    if (!self->socket || self->report.state == LISTENER_FALLBACK)
        return renew_us;
    return MIN(renew_us, MAX(self->asked_us, self->heard_us) + SILENCE_US);
}

int64_t multicast_receiver_step(multicast_receiver *self)
{
    if (!self->is_asking && now_us(self) >= next_ask_us(self)) {
        self->is_asking = true;
        self->has_news = false;
        self->asked_us = now_us(self);
        tell_owner(self, keep_offer, self);
    }
    const int64_t reply_us = self->is_asking ? channel_step(self->owner) : DEADLINE_NEVER;
    return MIN(reply_us, self->is_asking ? DEADLINE_NEVER : next_ask_us(self));
}

/* A socket that has lost more than the window may never deliver again, so each trouble gets a new
 * one. Pieces from before the offer are of no use by now, and may be a stranger's replay. */
static void join_afresh(multicast_receiver *self)
{
    close_socket(self);
    self->group = self->offer.group;
    self->opener.next = MAX(self->opener.next, self->offer.next);
    error err;
    self->socket = self->host.net->open_group(self->host.net, NET_SUBSCRIBER, &self->group,
                                              PIECE_MAX_BYTES, &err);
    set_tuned(self, self->socket != NULL);
    if (!self->socket && error_is(&err, SQLSTATE_UNSUPPORTED))
        enter(self, LISTENER_LOCAL, "");
    else if (!self->socket)
        enter(self, LISTENER_FALLBACK, err.message);
    else if (self->report.state == LISTENER_LOCAL)
        enter(self, LISTENER_JOINING, "");
}

static bool is_same_group(const net_group *a, const net_group *b)
{
    return a->address == b->address && a->port == b->port && a->source == b->source;
}

static void follow_offer(multicast_receiver *self)
{
    if (self->offer.kind != OFFER_MADE) {
        close_socket(self);
        set_tuned(self, false);
        enter(self, self->offer.kind == OFFER_NONE ? LISTENER_GONE : LISTENER_FALLBACK,
              self->offer.refusal);
        return;
    }
    if (memcmp(&self->opener.key, &self->offer.key, sizeof self->offer.key) != 0) {
        self->opener.key = self->offer.key;
        self->opener.next = self->offer.next;
        self->silent_replies = 0;
        frame_assembler_forget(&self->assembler);
    }
    const bool has_moved = !is_same_group(&self->group, &self->offer.group);
    /* One that cannot keep up would have lost packets sent again and again, to everybody. */
    const bool has_overflowed = self->offer.next > self->opener.next + GROUP_QUEUED_MESSAGES;
    if (has_moved || (self->socket ? has_overflowed : self->report.state != LISTENER_LOCAL))
        join_afresh(self);
}

/* The owner has answered, and the socket is empty. */
static void judge_silence(multicast_receiver *self)
{
    const int64_t now = now_us(self);
    if (now - self->heard_us < SILENCE_US / 2 || now - self->silent_reply_us < SILENCE_US / 2)
        return;
    self->silent_reply_us = now;
    /* The first reply to one that joins comes before anything could. */
    if (++self->silent_replies < MAX_SILENT_REPLIES + (self->report.state == LISTENER_JOINING))
        return;
    char reason[sizeof self->report.reason];
    snprintf(reason, sizeof reason, "nothing arrives from %s at the group %s:%" PRId64,
             net_group_format(self->group.source).text, net_group_format(self->group.address).text,
             self->group.port);
    enter(self, LISTENER_FALLBACK, reason);
    self->silent_replies = 0;
    join_afresh(self);
}

static void take_piece(multicast_receiver *self, slice piece)
{
    const uint64_t expected = self->opener.next;
    const piece_verdict verdict = piece_open(&self->opener, piece, &self->content);
    const int64_t now = now_us(self);
    /* Anybody can send a piece that seems to have a new key, so few of them lead to a request. */
    if (verdict == PIECE_OTHER_KEY && now >= self->prompted_us + LISTEN_PERIOD_US) {
        self->prompted_us = now;
        self->has_news = true;
    }
    if (verdict != PIECE_OPENED)
        return;
    if (now - self->heard_us >= SILENCE_US)
        self->heard_since_us = now;
    self->heard_us = now;
    self->silent_replies = 0;
    if (self->report.state != LISTENER_FALLBACK || now - self->heard_since_us >= PROBATION_US)
        enter(self, LISTENER_MULTICAST, "");
    if (self->opener.next != expected + 1 || self->report.state != LISTENER_MULTICAST)
        frame_assembler_forget(&self->assembler);
    if (self->report.state == LISTENER_MULTICAST)
        self->unread = buffer_slice(&self->content);
}

bool multicast_receiver_next(multicast_receiver *self, slice *frame)
{
    const bool has_reply = self->is_offer_new;
    if (has_reply || (self->is_resting && self->offer.kind == OFFER_MADE))
        follow_offer(self);
    self->is_offer_new = self->is_resting = self->has_more = false;
    for (int taken = 0; self->socket; taken++) {
        if (frame_assembler_take(&self->assembler, &self->unread)) {
            *frame = buffer_slice(&self->assembler.frame);
            return true;
        }
        net_message message;
        self->has_more = taken == MAX_PIECES_A_CALL;
        if (self->has_more || !self->host.net->receive(self->host.net, self->socket, &message))
            break;
        take_piece(self, message.body);
    }
    if (has_reply && self->socket)
        judge_silence(self);
    return false;
}

bool multicast_receiver_has_more(const multicast_receiver *self)
{
    return self->has_more || self->is_offer_new;
}

void multicast_receiver_rest(multicast_receiver *self)
{
    close_socket(self);
    self->is_resting = true;
    self->silent_replies = 0;
}

const listener_report *multicast_receiver_report(const multicast_receiver *self)
{
    return &self->report;
}

int64_t multicast_receiver_heard_us(const multicast_receiver *self)
{
    return self->heard_us;
}

int64_t multicast_receiver_note_hole(multicast_receiver *self)
{
    self->report.repairs++;
    const int64_t others = MIN(MAX(self->offer.listeners, 1) - 1, MAX_SPREAD_LISTENERS);
    return (int64_t)(clock_random(self->host.clock) %
                     (uint64_t)(others * SPREAD_A_LISTENER_US + 1));
}
