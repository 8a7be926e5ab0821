/* The `listen` request and its reply. A group tells its sender nothing of who is there, so each
 * subscriber of a multicast topic says so now and then, and gets the key in return. */
#pragma once

#include "base/net_group.h"
#include "base/type.h"
#include "topics/message.h"
#include "topics/multicast/piece.h"

/* How often a subscriber asks, and when its owner forgets one that does not. */
#define LISTEN_PERIOD_US (2 * SECOND_US)
#define LISTEN_LEASE_US (10 * SECOND_US)

/* In all but LISTENER_MULTICAST, events come by tcp or ipc. */
typedef enum {
    LISTENER_JOINING,
    LISTENER_MULTICAST,
    LISTENER_FALLBACK,
    LISTENER_LOCAL, /* on the sender's host, which multicast never reaches */
    LISTENER_GONE,
} listener_state;

const char *listener_state_name(listener_state state);

typedef struct {
    uint64_t id; /* random */
    char name[128];
    listener_state state;
    bool is_tuned;    /* it has joined the group */
    char reason[256]; /* of a fall-back; else empty */
    int64_t fallbacks, repairs;
} listener_report;

void listener_report_pack(const listener_report *self, map_writer *request);
bool listener_report_read(map_reader *request, listener_report *out);

typedef enum {
    OFFER_NONE,    /* the topic does not go by multicast */
    OFFER_REFUSED, /* it should, and cannot */
    OFFER_MADE,
} offer_kind;

typedef struct {
    offer_kind kind;
    char refusal[256];
    net_group group;
    piece_key key;
    uint64_t next;     /* the number of the next piece */
    int64_t listeners; /* how many the topic has */
} multicast_offer;

void multicast_offer_pack(const multicast_offer *self, map_writer *answer);
bool multicast_offer_read(map_reader *answer, multicast_offer *out);

/* Copies text into a field of those above, cut at a character boundary if it is too long. */
void terms_copy_text(char *field, size_t field_bytes, const char *text);
#define TERMS_SET(field, text) terms_copy_text(field, sizeof(field), text)
