#include "topics/user_codec.h"

static void pack_user(buffer *out, const user_entry *user)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "id"), user->id);
    pack_string(map_key(&map, "name"), user->name);
    if (user->verifier.iterations > 0) {
        buffer text = {0};
        scram_verifier_format(&user->verifier, &text);
        pack_text(map_key(&map, "verifier"), buffer_slice(&text));
        buffer_free(&text);
    }
    if (user->password_key.text[0])
        pack_string(map_key(&map, "password_key"), user->password_key.text);
    if (user->own_key.text[0])
        pack_string(map_key(&map, "key"), user->own_key.text);
}

void pack_users(map_writer *map, const user_list *users)
{
    if (!users->are_set_up)
        return;
    pack_array(map_key(map, "users"), users->entries.count);
    VECTOR_EACH (each, users->entries)
        pack_user(map->out, each);
    pack_array(map_key(map, "grants"), users->grants.count);
    VECTOR_EACH (each, users->grants) {
        map_writer fields = map_begin(map->out);
        pack_uint(map_key(&fields, "user"), each->user_id);
        pack_uint(map_key(&fields, "relation"), each->relation_id);
        pack_uint(map_key(&fields, "rights"), each->rights);
    }
}

static bool unpack_key(map_reader *map, const char *name, curve_key *out)
{
    const char *text = map_string_or(map, name, NULL);
    return !text || curve_key_parse(slice_of(text), out);
}

static bool unpack_user(map_reader *map, user_list *out)
{
    user_entry user = {.id = map_uint(map, "id")};
    const char *name = map_string(map, "name"), *verifier = map_string_or(map, "verifier", NULL);
    const size_t count = out->entries.count;
    const bool is_sound =
        user.id > (count > 0 ? out->entries.items[count - 1].id : USER_EVERYONE) &&
        strlen(name) < sizeof user.name &&
        (!verifier || scram_verifier_parse(slice_of(verifier), &user.verifier)) &&
        unpack_key(map, "password_key", &user.password_key) &&
        unpack_key(map, "key", &user.own_key);
    if (map->failed || !is_sound)
        return !map->failed && error_set(map->err, SQLSTATE_PROTOCOL, "a user is malformed");
    memcpy(user.name, name, strlen(name) + 1);
    VECTOR_PUSH(out->entries, user);
    return true;
}

static bool unpack_grant(map_reader *map, user_list *out)
{
    users_set_granted(out, (grant_entry){map_uint(map, "user"), map_uint(map, "relation"),
                                         map_uint(map, "rights") & RIGHTS_ALL});
    return !map->failed;
}

static bool unpack_each(map_reader *map, const char *name,
                        bool (*unpack)(map_reader *item, user_list *out), user_list *out)
{
    const msgpack_object_array items = map_array_or_empty(map, name);
    for (uint32_t at = 0; at < items.size; at++) {
        map_reader item = map_read(&items.ptr[at], map->memory, map->err);
        if (!unpack(&item, out))
            return false;
    }
    return !map->failed;
}

bool unpack_users(const msgpack_object *map, user_list *out, error *err)
{
    map_reader fields = map_read(map, arena_new(), err);
    out->are_set_up = map_has(&fields, "users");
    const bool ok = unpack_each(&fields, "users", unpack_user, out) &&
                    unpack_each(&fields, "grants", unpack_grant, out);
    arena_destroy(&fields.memory);
    return ok;
}
