#include "broker/etcd/election.h"

#include <inttypes.h>

#include "base/type.h"
#include "broker/etcd/wire.h"

/* The shortest that etcd grants with its default timing. It raises this if it must. */
#define LEASE_SECONDS 2
#define RENEW_US (300 * MILLISECOND_US)
#define LOOK_US (100 * MILLISECOND_US)
/* When etcd elects a leader of its own it prolongs every lease, also that of a broker which was
 * lost with the same host. So the leading broker signs its key again in each of etcd's terms, and
 * is unseated if it takes longer than this. */
#define SIGN_US SECOND_US
/* So that another broker wins after one has resigned. */
#define STAND_BACK_US SECOND_US

/* Calls that are made one after another. */
typedef struct {
    election *owner;
    bool is_waiting;
    int64_t sent_us, due_us;
} routine;

typedef enum { NEXT_LOOK, NEXT_GRANT, NEXT_CLAIM, NEXT_SIGN, NEXT_UNSEAT, NEXT_REVOKE } next_call;

struct election {
    etcd_link *link;
    const etcd_keys *keys;
    const char *url;
    clock_source *clock;
    election_view view;

    routine watching, renewing;
    next_call next;
    uint64_t lease; /* the last that was asked for */
    int64_t sure_until_us, stand_at_us;
    uint64_t raft_term;
    uint64_t leader_revision; /* at which the key was last written */
    int64_t unseat_at_us;
    arena *scratch;
};

election *election_new(etcd_link *link, const etcd_keys *keys, const char *url, clock_source *clock)
{
    election *self = NEW(election);
    *self = (election){.link = link,
                       .keys = keys,
                       .url = url,
                       .clock = clock,
                       .watching.owner = self,
                       .renewing.owner = self,
                       .scratch = arena_new()};
    return self;
}

static void interrupt(routine *calls)
{
    etcd_link_cancel(calls->owner->link, calls);
    calls->is_waiting = false;
    calls->due_us = DEADLINE_NOW;
}

void election_destroy(election **self)
{
    election *it = *self;
    if (!it)
        return;
    interrupt(&it->watching);
    interrupt(&it->renewing);
    buffer_free(&it->view.leader_url);
    buffer_free(&it->view.head);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

static int64_t now_us(const election *self)
{
    return clock_steady_us(self->clock);
}

static void send_call(routine *calls, const char *method, buffer *body, etcd_handler *handle)
{
    calls->is_waiting = true;
    calls->sent_us = now_us(calls->owner);
    etcd_link_call(calls->owner->link, method, buffer_slice(body), handle, calls);
    buffer_free(body);
}

static void call_on_lease(routine *calls, const char *method, bool with_ttl, etcd_handler *handle)
{
    buffer body = {0};
    buffer_printf(&body, "{\"ID\":\"%" PRIu64 "\"", calls->owner->lease);
    if (with_ttl)
        buffer_printf(&body, ",\"TTL\":%d", LEASE_SECONDS);
    buffer_append_char(&body, '}');
    send_call(calls, method, &body, handle);
}

static election *conclude(routine *calls, const error *failure, int64_t pause_us)
{
    election *self = calls->owner;
    calls->is_waiting = false;
    calls->due_us = now_us(self) + pause_us;
    self->view.is_troubled = failure != NULL;
    if (failure)
        self->view.trouble = *failure;
    return self;
}

static void set_text(buffer *kept, slice text)
{
    kept->size = 0;
    buffer_append(kept, text.data, text.size);
}

static next_call judge_leader(election *self, const json_node *pair, bool is_first_look)
{
    error ignored; /* a key that makes no sense has no URL and no term */
    const json_node *signature =
        json_parse(etcd_bytes(pair, "value", self->scratch), self->scratch, &ignored);
    const slice url = etcd_text(signature, "url");
    const uint64_t lease = etcd_number(pair, "lease"), revision = etcd_number(pair, "mod_revision");
    const bool is_signed = etcd_number(signature, "raft_term") >= self->raft_term;
    set_text(&self->view.leader_url, url);
    /* A lease leads once. A claim that arrives again later is then like any other broker's. */
    if (self->view.lease && lease != self->lease)
        self->lease = 0;
    self->view.lease = lease == self->lease ? lease : 0;
    if (is_signed || revision != self->leader_revision)
        self->unseat_at_us = DEADLINE_NEVER;
    if (!is_signed)
        self->unseat_at_us = MIN(self->unseat_at_us, now_us(self) + SIGN_US);
    self->leader_revision = revision;

    if (!pair)
        return now_us(self) >= self->stand_at_us ? NEXT_GRANT : NEXT_LOOK;
    if (self->view.lease)
        return is_signed ? NEXT_LOOK : NEXT_SIGN;
    /* The broker that had this address before has ended, or this one could not have bound it. */
    const bool is_former_self = is_first_look && slice_is(url, self->url);
    return is_former_self || now_us(self) >= self->unseat_at_us ? NEXT_UNSEAT : NEXT_LOOK;
}

static void on_sight(void *context, const json_node *answer, const error *failure)
{
    election *self = conclude(context, failure, LOOK_US);
    if (failure)
        return;
    self->raft_term = etcd_number(etcd_field(answer, "header"), "raft_term");
    self->next = judge_leader(self, etcd_pairs(answer, 0), !self->view.has_looked);
    set_text(&self->view.head, etcd_bytes(etcd_pairs(answer, 1), "value", self->scratch));
    self->view.has_looked = true;
    if (self->next == NEXT_UNSEAT)
        self->view.leader_url.size = 0;
    if (self->next != NEXT_LOOK)
        self->watching.due_us = DEADLINE_NOW;
    arena_reset(self->scratch);
}

/* The next look tells what came of it. */
static void on_changed(void *context, const json_node *answer, const error *failure)
{
    (void)answer;
    conclude(context, failure, failure ? LOOK_US : 0)->next = NEXT_LOOK;
}

static void put_signature(const election *self, buffer *operations)
{
    buffer signature = {0};
    buffer_append_string(&signature, "{\"url\":");
    json_quote(slice_of(self->url), &signature);
    buffer_printf(&signature, ",\"raft_term\":%" PRIu64 "}", self->raft_term);
    etcd_put(operations, self->keys->leader, buffer_slice(&signature), self->lease);
    buffer_free(&signature);
}

static void send_txn(election *self, etcd_txn *txn, etcd_handler *handle)
{
    buffer body = {0};
    etcd_txn_finish(txn, &body);
    send_call(&self->watching, "kv/txn", &body, handle);
}

static void look(election *self)
{
    etcd_txn txn = {0};
    etcd_get(&txn.then, self->keys->leader, NULL);
    etcd_get(&txn.then, self->keys->head, NULL);
    send_txn(self, &txn, on_sight);
}

/* Only if the key is still as it was seen. */
static void change_key(election *self)
{
    etcd_txn txn = {0};
    const char *key = self->keys->leader;
    if (self->next == NEXT_CLAIM)
        etcd_if_absent(&txn, key);
    else
        etcd_if_revision(&txn, key, self->leader_revision);
    if (self->next == NEXT_UNSEAT)
        etcd_delete(&txn.then, key, NULL);
    else
        put_signature(self, &txn.then);
    send_txn(self, &txn, on_changed);
}

static void on_granted(void *context, const json_node *answer, const error *failure)
{
    (void)answer;
    const bool is_granted = !failure || error_is(failure, SQLSTATE_DUPLICATE_OBJECT);
    election *self = conclude(context, is_granted ? NULL : failure, 0);
    self->next = is_granted ? NEXT_CLAIM : NEXT_LOOK;
    self->sure_until_us = self->watching.sent_us + LEASE_SECONDS * SECOND_US;
    if (!is_granted)
        self->watching.due_us = now_us(self) + STAND_BACK_US;
}

/* If it failed, the lease runs out. */
static void on_revoked(void *context, const json_node *answer, const error *failure)
{
    (void)answer, (void)failure;
    election *self = conclude(context, NULL, 0);
    self->next = NEXT_LOOK;
    self->lease = 0;
}

static void on_renewed(void *context, const json_node *answer, const error *failure)
{
    election *self = conclude(context, failure, RENEW_US);
    if (!failure)
        self->sure_until_us = self->renewing.sent_us +
                              (int64_t)MIN(etcd_number(answer, "TTL"), INT32_MAX) * SECOND_US;
}

static void watch(election *self)
{
    if (self->next == NEXT_GRANT) {
        interrupt(&self->renewing);
        /* Its own choice of number makes the call safe to repeat. */
        self->lease = (clock_random(self->clock) >> 1) | 1;
        call_on_lease(&self->watching, "lease/grant", true, on_granted);
    } else if (self->next == NEXT_REVOKE) {
        call_on_lease(&self->watching, "lease/revoke", false, on_revoked);
    } else if (self->next == NEXT_LOOK) {
        look(self);
    } else {
        change_key(self);
    }
}

static int64_t next_turn_us(const routine *calls)
{
    return calls->is_waiting ? DEADLINE_NEVER : calls->due_us;
}

int64_t election_step(election *self)
{
    if (now_us(self) >= next_turn_us(&self->watching))
        watch(self);
    if (!self->view.lease)
        return next_turn_us(&self->watching);
    if (now_us(self) >= next_turn_us(&self->renewing))
        call_on_lease(&self->renewing, "lease/keepalive", false, on_renewed);
    return MIN(next_turn_us(&self->watching), next_turn_us(&self->renewing));
}

const election_view *election_look(const election *self)
{
    return &self->view;
}

bool election_is_sure(const election *self)
{
    return self->view.lease && now_us(self) < self->sure_until_us;
}

void election_resign(election *self, bool stands_again)
{
    interrupt(&self->watching);
    interrupt(&self->renewing);
    self->next = self->lease ? NEXT_REVOKE : NEXT_LOOK;
    self->view.lease = 0;
    self->view.leader_url.size = 0;
    self->stand_at_us = stands_again ? now_us(self) + STAND_BACK_US : DEADLINE_NEVER;
}

bool election_is_resigning(const election *self)
{
    return self->next == NEXT_REVOKE;
}
