#include "client/route.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sharding.h"
#include "topics/directory.h"
#include "topics/producer.h"

/* A subscriber's own read after a silence comes first. */
#define SEARCH_AFTER_US (3 * SECOND_US / 2)
#define SEARCH_EVERY_US (SECOND_US / 5)
#define BELIEVE_FOR_US (3 * SECOND_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 10 * SECOND_US})

static bool is_on_this_host(const member *agent)
{
    char host[sizeof agent->host] = "";
    gethostname(host, sizeof host - 1);
    return !endpoint_is_remote(agent->tcp.requests) || strcmp(host, agent->host) == 0;
}

/* `url` is that of the agent that answered. */
static bool read_shard(const msgpack_object *answer, const char *url, shard_route *out, error *err)
{
    map_reader map = map_read(answer, NULL, err);
    bool is_local = map_flag(&map, "local");
    member owner;
    out->topic_id = (uint64_t)map_int_or(&map, "topic_id", (int64_t)out->topic_id);
    if (map.failed)
        return false;
    if (!map_has(&map, "owner"))
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "a system table has no events to follow or publish; query it instead");
    if (!unpack_member(map_find(answer, "owner"), &owner, err))
        return false;

    bool takes_ipc = strncmp(url, "ipc://", 6) == 0 && *owner.ipc.requests && *owner.ipc.live &&
                     (is_local || is_on_this_host(&owner));
    out->is_local = is_local;
    out->owner = takes_ipc ? owner.ipc : owner.tcp;
    /* That URL is known to work, even through a forwarded port. */
    if (is_local && strlen(url) < sizeof out->owner.requests)
        snprintf(out->owner.requests, sizeof out->owner.requests, "%s", url);
    snprintf(out->owner_name, sizeof out->owner_name, "agent %s", owner.name);
    return true;
}

static bool read_route(const msgpack_object *answer, const char *url, route *out, error *err)
{
    map_reader map = map_read(answer, NULL, err);
    const msgpack_object_array listed = map_array_or_empty(&map, "shards");
    *out = (route){.version = (uint64_t)map_int_or(&map, "version", 0)};
    if (map.failed || !(out->topic = unpack_relation(map_find(answer, "relation"), err)))
        return false;
    bool ok = listed.size == (relation_is_sharded(out->topic) ? out->topic->sharding.count : 0) ||
              error_set(err, SQLSTATE_PROTOCOL, "the agent did not list the topic's shards");
    out->count = MAX(out->topic->sharding.count, 1);
    out->shards = memory_zeroed(out->count * sizeof *out->shards);
    for (uint32_t at = 0; ok && at < out->count; at++) {
        out->shards[at].topic_id = out->topic->id;
        ok = read_shard(listed.size ? &listed.ptr[at] : answer, url, &out->shards[at], err);
    }
    if (!ok)
        route_free(out);
    return ok;
}

/* By its id, which outlasts a change of name. */
static void pack_describe(buffer *out, uint64_t topic_id)
{
    map_writer map = request_begin(out, "describe");
    pack_uint(map_key(&map, "topic_id"), topic_id);
}

bool route_find(weir_client *client, const char *topic, route *out)
{
    if (!topic)
        return error_set(last_error(), SQLSTATE_BAD_PARAMETER, "`topic` is NULL");
    map_writer map = session_begin(client, "describe");
    pack_string(map_key(&map, "topic"), topic);
    const msgpack_object *answer = session_ask(client, SEND_TILL_SERVED);
    return answer && read_route(answer, weir_url(client), out, last_error());
}

void route_free(route *self)
{
    relation_release(&self->topic);
    free(self->shards);
    *self = (route){0};
}

char *route_name_shard(const route *self, uint32_t shard)
{
    return self->count > 1 ? memory_printf("shard %" PRIu32 " of \"%s\"", shard, self->topic->name)
                           : memory_printf("\"%s\"", self->topic->name);
}

/* False unless the answer is about the same topic. */
static bool read_again(const msgpack_object *answer, const char *url, uint64_t topic_id, route *out)
{
    error ignored;
    if (!answer || !read_route(answer, url, out, &ignored))
        return false;
    if (out->topic->id != topic_id)
        route_free(out);
    return out->topic != NULL;
}

/* Asks the agents that can be reached, and believes the one with the latest catalog. False only if
 * interrupted, or if the topic has been dropped. */
static bool look_again(const route *self, uint32_t shard, weir_client *client, endpoints *owner)
{
    error trouble = *last_error();
    buffer request = {0};
    pack_describe(&request, self->topic->id);
    bool must_stop = false, is_from_agent;
    uint64_t version = 0;
    for (size_t i = 0; i < client->urls.count && !must_stop; i++) {
        if (!channel_is_connected(client->agents[i]))
            continue;
        const msgpack_object *answer =
            session_ask_once(client, client->agents[i], buffer_slice(&request),
                             (call_timeouts){.reply_us = SECOND_US}, &is_from_agent);
        must_stop = !answer && (last_error_status() == WEIR_INTERRUPTED ||
                                error_is(last_error(), SQLSTATE_NO_RELATION));
        route found = {0};
        if (read_again(answer, client->urls.items[i], self->topic->id, &found) &&
            found.version + found.shards[shard].is_local > version) {
            version = found.version;
            *owner = found.shards[shard].owner;
        }
        route_free(&found);
    }
    buffer_free(&request);
    if (!must_stop)
        *last_error() = trouble;
    return !must_stop;
}

static channel *channel_to(weir_client *client, const char *endpoint)
{
    if (strcmp(endpoint, weir_url(client)) == 0)
        return client->agents[client->current];
    VECTOR_EACH (each, client->owners)
        if (strcmp(endpoint, channel_endpoint(*each)) == 0)
            return *each;
    /* An owner that has gone away is not dialled for ever. */
    for (size_t at = client->owners.count; at-- > 0;) {
        if (channel_is_connected(client->owners.items[at]) && client->owners.count < MAX_SHARDS)
            continue;
        channel_destroy(&client->owners.items[at]);
        VECTOR_REMOVE(client->owners, at);
    }
    channel *made = channel_new(&client->host, endpoint, "the topic's agent", last_error());
    if (made)
        VECTOR_PUSH(client->owners, made);
    return made;
}

const msgpack_object *route_ask(const route *self, uint32_t shard, weir_client *client,
                                int64_t give_up_us)
{
    int64_t deadline_us = deadline_in(give_up_us), backoff_us = 0;
    endpoints owner = self->shards[shard].owner;
    for (;;) {
        channel *agent = channel_to(client, owner.requests);
        if (!agent)
            return NULL;
        bool is_from_agent;
        const msgpack_object *answer = session_ask_once(
            client, agent, buffer_slice(&client->request), TIMEOUTS, &is_from_agent);
        if (answer || !failure_is_transient(last_error()) ||
            !session_pause(client, &backoff_us, deadline_us) ||
            !look_again(self, shard, client, &owner))
            return answer;
    }
}

/* One of the client's URLs. */
typedef struct {
    channel *line; /* NULL between searches */
    kept_reply answer;
    bool is_asked;
} informant;

struct locator {
    platform host;
    const url_list *urls;
    uint64_t topic_id;
    error verdict; /* its message is empty until an agent says that the topic is dropped */
    informant informants[MAX_URLS];
    int64_t next_round_us;
    route best; /* by the latest catalog that any has had lately */
    int64_t best_until_us;
};

locator *locator_new(const platform *host, const url_list *urls, const relation *topic)
{
    locator *self = NEW(locator);
    *self = (locator){.host = *host, .urls = urls, .topic_id = topic->id};
    return self;
}

static void end_search(locator *self)
{
    for (size_t at = 0; at < self->urls->count; at++) {
        informant *each = &self->informants[at];
        channel_destroy(&each->line);
        if (each->answer.memory)
            arena_destroy(&each->answer.memory);
        each->is_asked = false;
    }
    route_free(&self->best);
    self->next_round_us = DEADLINE_NOW;
}

void locator_destroy(locator **self)
{
    if (*self)
        end_search(*self);
    free(*self);
    *self = NULL;
}

/* All at once, so that one whose host is gone holds up no other. */
static void start_round(locator *self)
{
    buffer request = {0};
    pack_describe(&request, self->topic_id);
    self->next_round_us = deadline_in(SEARCH_EVERY_US);
    for (size_t at = 0; at < self->urls->count; at++) {
        informant *each = &self->informants[at];
        if (!each->line)
            each->line = channel_new(&self->host, self->urls->items[at], "the agent", &(error){0});
        if (!each->line || each->is_asked)
            continue;
        each->answer =
            (kept_reply){.memory = each->answer.memory ? each->answer.memory : arena_new()};
        each->is_asked = true;
        channel_call(each->line, buffer_slice(&request), TIMEOUTS, keep_reply, &each->answer);
    }
    buffer_free(&request);
}

/* An agent that is cut off goes on naming the owner that it last heard of. */
static bool weigh(locator *self, const informant *from)
{
    route found;
    if (!from->answer.map && error_is(&from->answer.failure, SQLSTATE_NO_RELATION))
        self->verdict = from->answer.failure;
    if (!read_again(from->answer.map, channel_endpoint(from->line), self->topic_id, &found))
        return false;
    route *best = &self->best;
    const bool replaces =
        !best->topic || found.version > best->version || steady_now_us() >= self->best_until_us;
    const bool agrees = !replaces && found.version == best->version;
    for (uint32_t at = 0; agrees && at < MIN(found.count, best->count); at++)
        if (found.shards[at].is_local && !best->shards[at].is_local)
            best->shards[at] = found.shards[at];
    route_free(replaces ? best : &found);
    if (replaces)
        *best = found;
    if (replaces || agrees)
        self->best_until_us = deadline_in(BELIEVE_FOR_US);
    return replaces || agrees;
}

const shard_route *locator_step(locator *self, int64_t silence_us, int64_t *deadline_us)
{
    const int64_t now_us = steady_now_us();
    if (silence_us < SEARCH_AFTER_US) {
        if (self->next_round_us != DEADLINE_NOW)
            end_search(self);
        *deadline_us = MIN(*deadline_us, now_us + SEARCH_AFTER_US - silence_us);
        return NULL;
    }
    if (now_us >= self->next_round_us)
        start_round(self);
    *deadline_us = MIN(*deadline_us, self->next_round_us);
    bool has_heard = false;
    for (size_t at = 0; at < self->urls->count; at++) {
        informant *each = &self->informants[at];
        const int64_t due_us = each->line ? channel_step(each->line) : DEADLINE_NEVER;
        *deadline_us = MIN(*deadline_us, due_us);
        if (each->is_asked && each->answer.is_done) {
            each->is_asked = false;
            has_heard |= weigh(self, each);
        }
    }
    return has_heard ? self->best.shards : NULL;
}

bool locator_check(const locator *self, error *err)
{
    if (*self->verdict.message)
        *err = self->verdict;
    return !*self->verdict.message;
}
