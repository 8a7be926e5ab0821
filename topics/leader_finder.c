#include "topics/leader_finder.h"

#include "base/type.h"
#include "topics/channel.h"

#define ASK_LEADER_US (500 * MILLISECOND_US)
#define ASK_OTHERS_US (100 * MILLISECOND_US)
#define TRUST_US SECOND_US
#define MAX_BROKERS 16

typedef struct {
    leader_finder *finder;
    channel *link;
    bool is_asking;
    int64_t ask_at_us;
} candidate;

struct leader_finder {
    clock_source *clock;
    candidate brokers[MAX_BROKERS];
    size_t count;
    const candidate *leader;
    int64_t trusted_until_us;
};

static bool add_candidate(leader_finder *self, const platform *host, slice url, error *err)
{
    if (self->count == MAX_BROKERS)
        return error_set(err, SQLSTATE_LIMIT, "at most %d brokers can be named", MAX_BROKERS);
    while (url.size && url.data[0] == ' ')
        url = (slice){url.data + 1, url.size - 1};
    while (url.size && url.data[url.size - 1] == ' ')
        url.size--;
    char *endpoint = memory_printf("%.*s", SLICE_ARGS(url));
    channel *link = channel_new(host, endpoint, "the broker", err);
    free(endpoint);
    if (link)
        self->brokers[self->count++] = (candidate){.finder = self, .link = link};
    return link != NULL;
}

leader_finder *leader_finder_new(const platform *host, const char *urls, error *err)
{
    leader_finder *self = NEW(leader_finder);
    self->clock = host->clock;
    for (const char *rest = urls; self; rest++) {
        const slice url = {rest, strcspn(rest, ",")};
        rest += url.size;
        if (!add_candidate(self, host, url, err))
            leader_finder_destroy(&self);
        if (!*rest)
            break;
    }
    return self;
}

void leader_finder_destroy(leader_finder **self)
{
    for (size_t i = 0; *self && i < (*self)->count; i++)
        channel_destroy(&(*self)->brokers[i].link);
    free(*self);
    *self = NULL;
}

static void on_answer(void *context, const reply *answer)
{
    candidate *asked = context;
    leader_finder *self = asked->finder;
    const int64_t now_us = clock_steady_us(self->clock);
    const msgpack_object *claim = answer->map ? map_find(answer->map, "leads") : NULL;
    const bool leads = claim && claim->type == MSGPACK_OBJECT_BOOLEAN && claim->via.boolean;
    asked->is_asking = false;
    asked->ask_at_us = now_us + (leads ? ASK_LEADER_US : ASK_OTHERS_US);
    if (leads && now_us >= self->trusted_until_us)
        self->leader = asked;
    if (asked == self->leader)
        self->trusted_until_us = leads ? now_us + TRUST_US : DEADLINE_NOW;
}

/* With no time limit, so that a silent broker has one question waiting and not a pile of them. */
static void ask(candidate *next)
{
    buffer question = {0};
    request_begin(&question, "leader");
    channel_call(next->link, buffer_slice(&question), (call_timeouts){DEADLINE_NEVER, 0}, on_answer,
                 next);
    buffer_free(&question);
    next->is_asking = true;
}

int64_t leader_finder_step(leader_finder *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    for (candidate *each = self->brokers; each < self->brokers + self->count; each++) {
        int64_t due_us = channel_step(each->link);
        if (!each->is_asking) {
            const int64_t ask_at_us = each == self->leader
                                          ? each->ask_at_us
                                          : MAX(each->ask_at_us, self->trusted_until_us);
            due_us = MIN(due_us, ask_at_us);
            if (clock_steady_us(self->clock) >= ask_at_us)
                ask(each);
        }
        deadline_us = MIN(deadline_us, due_us);
    }
    return deadline_us;
}

const char *leader_finder_url(const leader_finder *self)
{
    return self->leader ? channel_endpoint(self->leader->link) : NULL;
}
