#include "topics/admittance.h"

#include "base/rights.h"
#include "topics/publisher.h"

/* Gives the start that all labels of a topic share. False if the outlet has no such topic. */
typedef bool labeller(const relation *topic, net_prefix *out);

static bool has_rows(const relation *topic)
{
    return topic->kind == RELATION_STREAM || topic->kind == RELATION_CTABLE;
}

static bool label_live(const relation *topic, net_prefix *out)
{
    live_label(topic->id, 0, out->bytes);
    out->size = sizeof topic->id;
    return has_rows(topic);
}

/* What a relation hides is published under its name. */
static bool label_plain(const relation *topic, net_prefix *out)
{
    *out = net_prefix_of((slice){topic->name, strlen(topic->name) + 1});
    return has_rows(topic) && !relation_is_hidden(topic);
}

static void expand(const catalog *known, labeller *label, slice key, slice asked,
                   net_prefix_list *out)
{
    const user_entry *user = users_find_key(&known->users, key);
    if (!user)
        return;
    if (rights_allow(known, user->id, NULL, RIGHT_READ)) {
        VECTOR_PUSH(*out, net_prefix_of(asked));
        return;
    }
    net_prefix start;
    VECTOR_EACH (topic, known->relations)
        if (label(*topic, &start) && net_prefixes_overlap(net_prefix_bytes(&start), asked) &&
            rights_allow(known, user->id, *topic, RIGHT_READ))
            VECTOR_PUSH(*out, start);
}

static bool allows(const catalog *known, labeller *label, slice key, slice prefix)
{
    const user_entry *user = users_find_key(&known->users, key);
    if (!user)
        return false;
    net_prefix start;
    VECTOR_EACH (topic, known->relations)
        if (label(*topic, &start) && net_prefixes_overlap(net_prefix_bytes(&start), prefix) &&
            !rights_allow(known, user->id, *topic, RIGHT_READ))
            return false;
    return true;
}

static void expand_live(const void *known, slice key, slice asked, net_prefix_list *out)
{
    expand(*(catalog *const *)known, label_live, key, asked, out);
}

static void expand_plain(const void *known, slice key, slice asked, net_prefix_list *out)
{
    expand(*(catalog *const *)known, label_plain, key, asked, out);
}

static bool allows_live(const void *known, slice key, slice prefix)
{
    return allows(*(catalog *const *)known, label_live, key, prefix);
}

static bool allows_plain(const void *known, slice key, slice prefix)
{
    return allows(*(catalog *const *)known, label_plain, key, prefix);
}

static void admit(net *network, net_socket *socket, net_rule rule)
{
    if (network->open_to_users)
        network->open_to_users(network, socket, rule);
}

void admit_to_server(net *network, net_socket *server)
{
    admit(network, server, (net_rule){0});
}

void admit_to_live(net *network, net_socket *publisher, catalog *const *known)
{
    admit(network, publisher, (net_rule){known, expand_live, allows_live});
}

void admit_to_plain(net *network, net_socket *publisher, catalog *const *known)
{
    admit(network, publisher, (net_rule){known, expand_plain, allows_plain});
}

void admittance_follow(net *network, const catalog *known)
{
    if (!network->review_users)
        return;
    VECTOR(curve_key) keys = {0};
    VECTOR_EACH (user, known->users.entries) {
        VECTOR_PUSH(keys, user->password_key);
        VECTOR_PUSH(keys, user->own_key);
    }
    network->review_users(network, known->version, keys.items, keys.count);
    VECTOR_FREE(keys);
}
