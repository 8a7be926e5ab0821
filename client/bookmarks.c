#include "client/bookmarks.h"

struct bookmarks {
    weir_client *client;
    const route *path;
    char *name;
    position_set stored; /* as far as is known */
};

bookmarks *bookmarks_new(weir_client *client, const route *path, const char *name)
{
    bookmarks *self = NEW(bookmarks);
    *self = (bookmarks){client, path, memory_strdup(name), {.count = path->count}};
    return self;
}

void bookmarks_destroy(bookmarks **self)
{
    if (*self)
        free((*self)->name);
    free(*self);
    *self = NULL;
}

static map_writer begin_request(bookmarks *self, uint32_t shard)
{
    map_writer map = session_begin(self->client, "bookmark");
    pack_uint(map_key(&map, "topic_id"), self->path->shards[shard].topic_id);
    pack_string(map_key(&map, "name"), self->name);
    return map;
}

bool bookmarks_load(bookmarks *self, position_set *out)
{
    for (uint32_t shard = 0; shard < self->path->count; shard++) {
        begin_request(self, shard);
        const msgpack_object *answer =
            route_ask(self->path, shard, self->client, self->client->give_up_us);
        if (!answer)
            return false;
        map_reader map = map_read(answer, NULL, last_error());
        if (map_has(&map, "seq"))
            self->stored.shards[shard] =
                (topic_position){(uint32_t)map_uint(&map, "epoch"), map_uint(&map, "seq")};
        if (map.failed)
            return false;
    }
    *out = self->stored;
    return true;
}

static bool has_moved(const bookmarks *self, const position_set *places, uint32_t shard)
{
    const topic_position was = self->stored.shards[shard], is = places->shards[shard];
    return is.seq > 0 && (is.seq != was.seq || is.epoch != was.epoch);
}

bool bookmarks_save(bookmarks *self, const position_set *places, uint64_t shards,
                    int64_t give_up_us)
{
    for (uint32_t shard = 0; shard < places->count; shard++) {
        if (!(shards >> shard & 1) || !has_moved(self, places, shard))
            continue;
        map_writer map = begin_request(self, shard);
        pack_uint(map_key(&map, "epoch"), places->shards[shard].epoch);
        pack_uint(map_key(&map, "seq"), places->shards[shard].seq);
        self->stored.shards[shard] = (topic_position){0};
        if (!route_ask(self->path, shard, self->client, give_up_us))
            return false;
        self->stored.shards[shard] = places->shards[shard];
    }
    return true;
}

bool bookmarks_are_at(const bookmarks *self, const position_set *places)
{
    for (uint32_t shard = 0; shard < places->count; shard++)
        if (has_moved(self, places, shard))
            return false;
    return true;
}
