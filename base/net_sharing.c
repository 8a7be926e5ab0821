#include "base/net_sharing.h"

#include "base/type.h"

#define LINGER_US (10 * SECOND_US)
/* A subscriber that has so many messages waiting misses further ones, as it would on its own. */
#define MAX_QUEUED_LIVE 512
/* How many messages one receive may sort. */
#define MAX_SORTED 256

typedef struct letter letter;

struct letter {
    letter *next;
    size_t label_size, body_size;
    char bytes[];
};

typedef struct shared_line shared_line;

typedef struct {
    net_role role;
    int64_t max_frame_bytes;
    uint64_t id;       /* goes before a client's labels */
    net_socket *own;   /* of a multicast group, which is not shared */
    shared_line *line; /* NULL until it is attached */
    uint64_t losses_before;
    VECTOR(buffer) prefixes;
    letter *first, *last, *current;
    size_t queued;
    bool is_awaited;
} sharer;

struct shared_line {
    net_role role;
    int64_t max_frame_bytes;
    char *endpoint;
    net_socket *socket;
    VECTOR(sharer *) sharers;
    net_link link;       /* of a client */
    bool is_fresh;       /* it has been asked since the last step */
    int64_t close_at_us; /* once it has no sharers */
};

typedef struct {
    net face;
    net *inner;
    clock_source *clock;
    VECTOR(shared_line *) lines;
    uint64_t last_id;
    buffer label;
    bool has_news;
} sharing_net;

static net_socket *open_sharer(net *face, net_role role, int64_t max_frame_bytes, error *err)
{
    (void)err;
    ASSERT(role == NET_CLIENT || role == NET_SUBSCRIBER);
    sharer *made = NEW(sharer);
    *made = (sharer){.role = role,
                     .max_frame_bytes = max_frame_bytes,
                     .id = ++((sharing_net *)face)->last_id,
                     .is_awaited = true};
    return (net_socket *)made;
}

static net_socket *open_group(net *face, net_role role, const net_group *group,
                              int64_t max_frame_bytes, error *err)
{
    net *inner = ((sharing_net *)face)->inner;
    net_socket *own = inner->open_group(inner, role, group, max_frame_bytes, err);
    sharer *made = own ? NEW(sharer) : NULL;
    if (made)
        made->own = own;
    return (net_socket *)made;
}

static shared_line *find_line(sharing_net *self, const sharer *user, const char *endpoint,
                              error *err)
{
    VECTOR_EACH (each, self->lines)
        if ((*each)->role == user->role && (*each)->max_frame_bytes == user->max_frame_bytes &&
            strcmp((*each)->endpoint, endpoint) == 0)
            return *each;
    net_socket *socket = self->inner->open(self->inner, user->role, user->max_frame_bytes, err);
    if (socket && !self->inner->attach(self->inner, socket, endpoint, err))
        self->inner->close(self->inner, &socket);
    if (!socket)
        return NULL;
    shared_line *made = NEW(shared_line);
    *made = (shared_line){.role = user->role,
                          .max_frame_bytes = user->max_frame_bytes,
                          .endpoint = memory_strdup(endpoint),
                          .socket = socket};
    VECTOR_PUSH(self->lines, made);
    return made;
}

static void tell_prefixes(sharing_net *self, const sharer *user, bool wanted)
{
    VECTOR_EACH (prefix, user->prefixes)
        self->inner->subscribe(self->inner, user->line->socket, buffer_slice(prefix), wanted);
}

static bool attach(net *face, net_socket *socket, const char *endpoint, error *err)
{
    sharing_net *self = (sharing_net *)face;
    sharer *user = (sharer *)socket;
    ASSERT(!user->line);
    user->line = find_line(self, user, endpoint, err);
    if (!user->line)
        return false;
    VECTOR_PUSH(user->line->sharers, user);
    tell_prefixes(self, user, true);
    user->losses_before = user->line->link.losses;
    return true;
}

static void close_sharer(net *face, net_socket **closed)
{
    sharing_net *self = (sharing_net *)face;
    sharer *user = (sharer *)*closed;
    *closed = NULL;
    if (!user)
        return;
    self->inner->close(self->inner, &user->own);
    shared_line *line = user->line;
    if (line) {
        tell_prefixes(self, user, false);
        for (size_t at = line->sharers.count; at-- > 0;)
            if (line->sharers.items[at] == user)
                VECTOR_REMOVE(line->sharers, at);
        line->close_at_us = clock_steady_us(self->clock) + LINGER_US;
    }
    for (letter *next; user->first; user->first = next) {
        next = user->first->next;
        free(user->first);
    }
    VECTOR_EACH (prefix, user->prefixes)
        buffer_free(prefix);
    VECTOR_FREE(user->prefixes);
    free(user->current);
    free(user);
}

static bool send_message(net *face, net_socket *socket, slice label, slice body)
{
    sharing_net *self = (sharing_net *)face;
    const sharer *user = (sharer *)socket;
    self->label.size = 0;
    buffer_append(&self->label, &user->id, sizeof user->id);
    buffer_append(&self->label, label.data, label.size);
    return user->line &&
           self->inner->send(self->inner, user->line->socket, buffer_slice(&self->label), body);
}

static void deliver(sharing_net *self, sharer *user, slice label, slice body)
{
    letter *added = memory_alloc(sizeof *added + label.size + body.size);
    *added = (letter){.label_size = label.size, .body_size = body.size};
    memcpy(added->bytes, label.data, label.size);
    memcpy(added->bytes + label.size, body.data, body.size);
    *(user->first ? &user->last->next : &user->first) = added;
    user->last = added;
    user->queued++;
    self->has_news |= user->is_awaited;
    user->is_awaited = false;
}

static bool starts_with(slice label, slice prefix)
{
    return prefix.size <= label.size && slice_equal((slice){label.data, prefix.size}, prefix);
}

static bool is_subscribed(const sharer *user, slice label)
{
    VECTOR_EACH (prefix, user->prefixes)
        if (starts_with(label, buffer_slice(prefix)))
            return true;
    return false;
}

static void sort_message(sharing_net *self, const shared_line *line, const net_message *message)
{
    const slice label = message->label;
    VECTOR_EACH (each, line->sharers) {
        const slice id = {(const char *)&(*each)->id, sizeof(*each)->id};
        if (line->role == NET_CLIENT && starts_with(label, id))
            deliver(self, *each, (slice){label.data + id.size, label.size - id.size},
                    message->body);
        else if ((*each)->queued < MAX_QUEUED_LIVE && is_subscribed(*each, label))
            deliver(self, *each, label, message->body);
    }
}

/* Once in a step, however many share it, since asking a socket costs system calls. The link comes
 * first, so that whoever hears of a loss has all that came before it. */
static void refresh(sharing_net *self, shared_line *line)
{
    if (line->is_fresh)
        return;
    line->is_fresh = true;
    const uint64_t losses = line->link.losses;
    if (line->role == NET_CLIENT)
        line->link = self->inner->link(self->inner, line->socket);
    net_message message;
    for (int sorted = 0; sorted < MAX_SORTED; sorted++) {
        if (!self->inner->receive(self->inner, line->socket, &message))
            return;
        sort_message(self, line, &message);
    }
    /* More is waiting, which will end no wait, and which may have come before a loss. */
    self->has_news = true;
    line->link.losses = losses;
}

static bool receive_message(net *face, net_socket *socket, net_message *message)
{
    sharing_net *self = (sharing_net *)face;
    sharer *user = (sharer *)socket;
    if (user->own)
        return self->inner->receive(self->inner, user->own, message);
    user->is_awaited = false;
    if (user->line && !user->first)
        refresh(self, user->line);
    free(user->current);
    const letter *next = user->current = user->first;
    user->is_awaited = !next;
    if (!next)
        return false;
    user->first = next->next;
    user->queued--;
    *message = (net_message){.label = {next->bytes, next->label_size},
                             .body = {next->bytes + next->label_size, next->body_size}};
    return true;
}

static net_link read_link(net *face, net_socket *client)
{
    const sharer *user = (sharer *)client;
    if (!user->line)
        return (net_link){0};
    refresh((sharing_net *)face, user->line);
    net_link link = user->line->link;
    link.losses -= user->losses_before;
    return link;
}

static void subscribe(net *face, net_socket *subscriber, slice prefix, bool wanted)
{
    net *inner = ((sharing_net *)face)->inner;
    sharer *user = (sharer *)subscriber;
    size_t at = 0;
    while (at < user->prefixes.count &&
           !slice_equal(buffer_slice(&user->prefixes.items[at]), prefix))
        at++;
    if (wanted == (at < user->prefixes.count))
        return;
    if (wanted) {
        VECTOR_PUSH(user->prefixes, (buffer){0});
        buffer_append(&user->prefixes.items[at], prefix.data, prefix.size);
    } else {
        buffer_free(&user->prefixes.items[at]);
        VECTOR_REMOVE(user->prefixes, at);
    }
    if (user->line)
        inner->subscribe(inner, user->line->socket, prefix, wanted);
}

static void close_line(sharing_net *self, size_t at)
{
    shared_line *line = self->lines.items[at];
    ASSERT(line->sharers.count == 0);
    self->inner->close(self->inner, &line->socket);
    VECTOR_FREE(line->sharers);
    free(line->endpoint);
    free(line);
    VECTOR_REMOVE(self->lines, at);
}

static void destroy(net *face)
{
    sharing_net *self = (sharing_net *)face;
    while (self->lines.count > 0)
        close_line(self, self->lines.count - 1);
    VECTOR_FREE(self->lines);
    buffer_free(&self->label);
    free(self);
}

net *net_sharing_new(net *inner, clock_source *clock)
{
    sharing_net *self = NEW(sharing_net);
    self->face = (net){.open = open_sharer,
                       .close = close_sharer,
                       .attach = attach,
                       .send = send_message,
                       .receive = receive_message,
                       .link = read_link,
                       .subscribe = subscribe,
                       .destroy = destroy,
                       .open_group = open_group};
    self->inner = inner;
    self->clock = clock;
    return &self->face;
}

int64_t net_sharing_step(net *face)
{
    sharing_net *self = (sharing_net *)face;
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t at = self->lines.count; at-- > 0;) {
        shared_line *line = self->lines.items[at];
        line->is_fresh = false;
        if (line->sharers.count > 0)
            continue;
        if (clock_steady_us(self->clock) >= line->close_at_us)
            close_line(self, at);
        else
            deadline_us = MIN(deadline_us, line->close_at_us);
    }
    return deadline_us;
}

bool net_sharing_take_news(net *face)
{
    sharing_net *self = (sharing_net *)face;
    const bool had_news = self->has_news;
    self->has_news = false;
    return had_news;
}
