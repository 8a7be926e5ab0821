/* The inside of a conversation, for the files that run its stages. */
#pragma once

#include "agent/gateway/postgres/conversation.h"
#include "agent/gateway/postgres/messages.h"
#include "agent/gateway/session/copy_in.h"
#include "agent/gateway/session/copy_out.h"

/* Of each message before the session. */
#define MAX_STARTUP_BYTES 10000

typedef struct login login;

typedef enum {
    STAGE_STARTUP,  /* before the session */
    STAGE_LOGIN,    /* the client proves who it is */
    STAGE_MESSAGES, /* between messages */
    STAGE_SCRIPT,   /* between the statements of a simple query */
    STAGE_EXECUTE,  /* a portal runs */
    STAGE_COPY_IN,  /* the client sends rows */
    STAGE_SYNC,     /* an implicit transaction ends, and ReadyForQuery follows */
    STAGE_ENDED,
} conversation_stage;

/* Bytes that are added at one end and taken from the other. */
typedef struct {
    buffer bytes;
    size_t taken;
} byte_queue;

/* A simple query. */
typedef struct {
    bool is_running;
    buffer text;
    size_t start, end; /* of the statement at hand */
} query_script;

/* One Execute message, or one statement of a script. */
typedef struct {
    portal *source;
    uint64_t rows, max_rows;
    bool is_last;
    bool has_begun; /* in the session */
    copy_out *copy_to;
    copy_in *copy_from;
} portal_run;

struct conversation {
    gateway *door;
    backend_key key;
    conversation_host host;
    slice binding; /* see conversation_host */
    login *login;
    session *session;
    conversation_stage stage;
    conversation_need need;

    byte_queue input, output;
    size_t shown_bytes;   /* of the output, those that are known to be durable */
    size_t discard_bytes; /* of a message that is too large, those that have yet to come */
    bool has_started;
    bool is_ready; /* it has taken no message since ReadyForQuery */
    bool has_asked_for_tls, has_asked_for_gss;
    bool skips_to_sync; /* after an error in an extended query */
    bool is_canceled, has_new_cancel;

    const portal *just_bound; /* the last with a name, until the next Sync */
    query_script script;
    portal_run run;
    buffer tag; /* of a statement whose CommandComplete is still to be sent */
    arena *scratch;
};

static inline slice queue_slice(const byte_queue *self)
{
    return (slice){self->bytes.data ? self->bytes.data + self->taken : "",
                   self->bytes.size - self->taken};
}

static inline buffer *output_of(conversation *self)
{
    return &self->output.bytes;
}

/* conversation.c */

typedef enum {
    MESSAGE_TAKEN,
    MESSAGE_AWAITED,
    MESSAGE_TOO_LARGE, /* there is a type and an error, and the body is passed over */
    MESSAGE_FATAL,     /* the conversation has ended */
} message_arrival;

/* The body is valid until the next feed. */
message_arrival take_message(conversation *self, char *type, message_body *body, error *err);
/* Emptied at each call. */
arena *fresh_scratch(conversation *self);
/* Reports an error, whose position is in `sql` if that is not empty, and abandons the rest of the
 * script or of the extended query. */
void fail_statement(conversation *self, const error *cause, slice sql);
void fail_connection(conversation *self, const error *cause);
void put_notice(void *context, const char *severity, const error *notice);
void put_setting_changes(conversation *self);
void put_ready(conversation *self);
void put_tag(conversation *self);

/* startup.c */

typedef struct {
    const char *name, *value;
} startup_parameter;

typedef struct {
    const char *user, *database, *options, *replication;
    VECTOR(startup_parameter) settings;
    VECTOR(const char *) extensions;
} startup_packet;

conversation_need step_startup(conversation *self);
/* Opens the session, once its user is known. */
bool startup_finish(conversation *self, const startup_packet *packet, uint64_t user_id, error *err);

/* login.c */

typedef enum {
    AUTHENTICATION_OK = 0,
    AUTHENTICATION_SASL = 10,
    AUTHENTICATION_SASL_CONTINUE = 11,
    AUTHENTICATION_SASL_FINAL = 12,
} authentication_kind;

void put_authentication(buffer *out, authentication_kind kind, slice data);
/* Takes the conversation's scratch, where the packet's parts must be. */
void login_begin(conversation *self, const startup_packet *packet);
void login_destroy(login **self);
conversation_need step_login(conversation *self);

/* simple_query.c */
bool on_query(conversation *self, message_body *body, error *err);
conversation_need step_script(conversation *self);
/* fail_statement() for an error of the statement at hand, be it in a script or not. */
void fail_run(conversation *self, error *cause);

/* extended_query.c */
bool on_parse(conversation *self, message_body *body, error *err);
bool on_bind(conversation *self, message_body *body, error *err);
bool on_describe(conversation *self, message_body *body, error *err);
bool on_execute(conversation *self, message_body *body, error *err);
bool on_close(conversation *self, message_body *body, error *err);
/* Answers Bind, Describe, Execute and Sync at one go, if they come next and only look a key up.
 * Otherwise it takes nothing and gives nothing. */
bool answer_lookup(conversation *self, lookup_reach reach);

/* portal_run.c */

/* False if the client has asked to cancel. */
bool check_not_canceled(const conversation *self, error *err);
/* What a statement gives in DataRow messages: `fields`, unless it is a COPY. */
const schema *described_fields(const statement *tree, const schema *fields);
/* `max_rows` is 0 for all. */
bool portal_run_start(conversation *self, portal *source, uint32_t max_rows, bool is_last,
                      error *err);
void put_data_rows(conversation *self, const batch *rows, const schema *fields,
                   const bool *is_binary);
void portal_run_clear(portal_run *self);
conversation_need step_execute(conversation *self);
conversation_need step_copy_in(conversation *self);
