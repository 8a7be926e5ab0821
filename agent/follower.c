#include "agent/follower.h"

#include "topics/channel.h"

#define CONNECT_US SECOND_US

struct follower {
    partition *home;
    channel *house;
    uint64_t token;
    bool is_asking;
    uint64_t told_bytes;
    bool has_told_stop;
};

void pack_tidings(map_writer *out, const tidings *news)
{
    pack_uint(map_key(out, "contact"), news->contact);
    pack_uint(map_key(out, "others_bytes"), news->others_bytes);
}

static tidings read_tidings(map_reader *fields)
{
    const broker_contact contact = (broker_contact)map_uint(fields, "contact");
    return (tidings){contact, map_uint(fields, "others_bytes")};
}

bool unpack_follow(slice request, arena *memory, standing *out, error *err)
{
    const msgpack_object *map = message_parse(request, memory, err);
    if (!map)
        return false;
    map_reader fields = map_read(map, memory, err);
    *out = (standing){.token = map_uint(&fields, "token")};
    out->version = map_uint(&fields, "version");
    out->memory_bytes = map_uint(&fields, "memory_bytes");
    out->known = read_tidings(&fields);
    out->has_stopped = map_has(&fields, "code");
    if (out->has_stopped) {
        const char *code = map_string(&fields, "code");
        error_fill(&out->failure, code, "%.*s", SLICE_ARGS(map_bytes(&fields, "message")));
    }
    return !fields.failed;
}

bool memory_has_drifted(uint64_t told_bytes, uint64_t bytes, const limits *bounds)
{
    const uint64_t drift = MAX(told_bytes, bytes) - MIN(told_bytes, bytes);
    return bounds->max_memory_bytes > 0 && drift > (uint64_t)bounds->max_memory_bytes / 100;
}

follower *follower_new(partition *home, const char *house, uint64_t token, error *err)
{
    channel *link = channel_new(home->host, house, "the agent", err);
    if (!link)
        return NULL;
    follower *self = NEW(follower);
    *self = (follower){.home = home, .house = link, .token = token};
    home->broker_contact = BROKER_ASKED;
    return self;
}

void follower_destroy(follower **self)
{
    if (*self)
        channel_destroy(&(*self)->house);
    free(*self);
    *self = NULL;
}

static void on_news(void *context, const reply *answer)
{
    follower *self = context;
    partition *home = self->home;
    self->is_asking = false;
    if (answer->failure || home->has_stopped)
        return;
    error err;
    map_reader fields = map_read(answer->map, NULL, &err);
    const tidings news = read_tidings(&fields);
    const msgpack_object *changes = map_find(answer->map, "catalog");
    if (fields.failed || (changes && !partition_change_catalog(home, changes, &err))) {
        partition_stop(home, &err);
        return;
    }
    home->broker_contact = news.contact;
    if (home->others_bytes != news.others_bytes)
        home->measured_commit = 0;
    home->others_bytes = news.others_bytes;
}

int64_t follower_receive(follower *self)
{
    return channel_step(self->house);
}

int64_t follower_ask(follower *self)
{
    const partition *home = self->home;
    if (self->is_asking && self->has_told_stop == home->has_stopped &&
        !memory_has_drifted(self->told_bytes, home->memory_bytes, &home->options.limits))
        return DEADLINE_NEVER;

    buffer question = {0};
    map_writer fields = request_begin(&question, "follow");
    pack_uint(map_key(&fields, "token"), self->token);
    pack_uint(map_key(&fields, "version"), home->catalog->version);
    pack_uint(map_key(&fields, "memory_bytes"), self->told_bytes = home->memory_bytes);
    pack_tidings(&fields, &(tidings){home->broker_contact, home->others_bytes});
    self->has_told_stop = home->has_stopped;
    if (home->has_stopped) {
        pack_string(map_key(&fields, "code"), home->failure.code);
        pack_bytes(map_key(&fields, "message"), slice_of(home->failure.message));
    }
    channel_cancel(self->house, self);
    channel_call(self->house, buffer_slice(&question), (call_timeouts){CONNECT_US, 0}, on_news,
                 self);
    buffer_free(&question);
    self->is_asking = true;
    return DEADLINE_NOW;
}
