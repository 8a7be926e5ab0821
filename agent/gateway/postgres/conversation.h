/* One client's side of PostgreSQL's protocol, version 3.0: bytes in, bytes out. It does no I/O and
 * never blocks. What it holds is bounded by max_frame_bytes on the way in, and on the way out by
 * OUTPUT_BYTES and one batch of rows. */
#pragma once

#include "agent/gateway/gateway.h"

#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"
#define SQLSTATE_SHUTDOWN "57P01"

/* How far it reads ahead of the message at hand, and writes ahead of the client. */
#define INPUT_BYTES (64 << 10)
#define OUTPUT_BYTES (128 << 10)

typedef struct conversation conversation;

/* What a client must show to cancel a statement from another connection. */
typedef struct {
    int32_t process_id, secret;
} backend_key;

/* What only the keeper of all conversations can do. Any function may be NULL. */
typedef struct {
    void *context;
    bool (*admit)(void *context, error *err); /* whether a session may start */
    void (*cancel)(void *context, backend_key key);
    /* Encrypts all that follows the output so far, and gives the channel binding, which lasts. With
     * this function, a session starts only after it. */
    slice (*start_tls)(void *context);
} conversation_host;

conversation *conversation_new(gateway *door, backend_key key, conversation_host host);
/* Rolls back what is open. */
void conversation_destroy(conversation **self);

/* Whether it has had a session. */
bool conversation_has_started(const conversation *self);

/* The bytes may be cut anywhere. To bound memory, feed it only while it wants input. */
bool conversation_wants_input(const conversation *self);
void conversation_feed(conversation *self, slice bytes);

typedef enum {
    NEEDS_TURN,    /* it has more to do at once */
    NEEDS_INPUT,   /* from the client */
    NEEDS_ROOM,    /* for output, which the client must read */
    NEEDS_AGENT,   /* step it after any step of the agent, and at conversation_deadline() */
    NEEDS_NOTHING, /* it has ended, though output may be left */
} conversation_need;

/* Does a bounded amount of work. */
conversation_need conversation_step(conversation *self);
int64_t conversation_deadline(const conversation *self);

/* Answers the look-ups by key with which the input starts, as long as they depend on nothing that
 * is not flushed, so that the output may be sent at once. Returns whether there were any. */
bool conversation_answer_lookups(conversation *self);
/* Whether it has nothing to read, to run or to send. */
bool conversation_is_idle(const conversation *self);

/* What is yet to be sent. Call it only after a flush of the partition. */
slice conversation_output(conversation *self);
void conversation_sent(conversation *self, size_t bytes);

/* Makes the statement that is running, if any, fail in a later step. */
void conversation_cancel(conversation *self);
/* Ends it, and tells the client why. What conversation_output() has not yet shown is withheld. */
void conversation_abort(conversation *self, const error *cause);
/* Frees the buffers that are empty. */
void conversation_trim(conversation *self);
