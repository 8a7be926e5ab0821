#include "agent/gateway/access.h"

#define USER_NOBODY UINT64_MAX

typedef enum {
    FOR_ANY_USER, /* its statement, or its cursor, is checked further on */
    FOR_READERS,  /* of its topic */
    FOR_WRITERS,  /* the same */
    FOR_EITHER,   /* of those two */
    FOR_ADMINS,   /* of the cluster */
} audience;

#define STATEMENT_FIELDS "sql params types rows frames again zone session transaction"
#define TOPIC_FIELDS "topic topic_id "

/* Any other op, and any other field, is for the cluster's own key. With those an agent speaks for a
 * client, or asks for a part of a plan or for several topics. */
static const struct {
    const char *op;
    audience open_to;
    const char *fields; /* NULL for any */
} ops[] = {
    {"publish", FOR_WRITERS,
     TOPIC_FIELDS "events batch producer seq rejected digest more atomic span own insert "
                  "together system_time transaction"},
    {"fetch", FOR_ANY_USER, "cursor rows timeout_ms eager frames transaction"},
    {"open", FOR_ANY_USER, STATEMENT_FIELDS},
    {"close", FOR_ANY_USER, "cursor transaction"},
    {"exec", FOR_ANY_USER, STATEMENT_FIELDS},
    {"read", FOR_READERS, TOPIC_FIELDS "from bytes until"},
    {"describe", FOR_EITHER, TOPIC_FIELDS},
    {"snapshot", FOR_READERS, TOPIC_FIELDS "finite past versions"},
    {"producer", FOR_WRITERS, TOPIC_FIELDS "producer"},
    {"bookmark", FOR_READERS, TOPIC_FIELDS "name epoch seq"},
    {"listen", FOR_READERS, TOPIC_FIELDS "listener name state tuned reason fallbacks repairs"},
    {"backup_catalog", FOR_ADMINS, NULL},
    {"backup_pause", FOR_ADMINS, NULL},
    {"backup_pin", FOR_ADMINS, NULL},
    {"backup_resume", FOR_ADMINS, NULL},
    {"backup_read", FOR_ADMINS, NULL},
    {"backup_end", FOR_ADMINS, NULL},
};

/* Any other kind is for the cluster's admins. */
static const statement_kind users_statements[] = {
    STATEMENT_SELECT, STATEMENT_INSERT,      STATEMENT_UPSERT,  STATEMENT_UPDATE,
    STATEMENT_DELETE, STATEMENT_ERASE,       STATEMENT_DDL,     STATEMENT_ADVANCE_WATERMARK,
    STATEMENT_FLUSH,  STATEMENT_SHOW,        STATEMENT_EXPLAIN, STATEMENT_COPY,
    STATEMENT_CALL,   STATEMENT_TRANSACTION, STATEMENT_SESSION,
};

bool access_identify(request *asked)
{
    if (asked->key.size == 0)
        return true;
    const catalog *known = asked->door->home->catalog;
    const user_entry *user = users_find_key(&known->users, asked->key);
    asked->user_id = user ? user->id : USER_NOBODY;
    if (known->version == 0)
        return error_set(&asked->err, SQLSTATE_UNAVAILABLE, "this agent is starting");
    return user || error_set(&asked->err, SQLSTATE_BAD_LOGIN,
                             "no user has this connection's key or password any more");
}

bool access_check(request *asked, const relation *subject, unsigned wanted)
{
    return asked->user_id == USER_CLUSTER ||
           rights_check(asked->door->home->catalog, asked->user_id, subject, wanted, &asked->err);
}

static bool check_audience(request *asked, audience open_to)
{
    if (open_to == FOR_ANY_USER)
        return true;
    if (open_to == FOR_ADMINS)
        return access_check(asked, NULL, RIGHT_ADMIN);
    const relation *subject = request_relation(asked);
    if (!subject)
        return false;
    if (open_to == FOR_EITHER && rights_held(asked->door->home->catalog, asked->user_id, subject))
        return true;
    /* An import changes what was believed earlier. */
    if (open_to == FOR_WRITERS && map_has(&asked->fields, "system_time"))
        return access_check(asked, subject, RIGHT_ADMIN);
    return access_check(asked, subject, open_to == FOR_WRITERS ? RIGHT_WRITE : RIGHT_READ);
}

static bool refuse(request *asked, const char *kind, slice name)
{
    return error_set(&asked->err, SQLSTATE_DENIED,
                     "permission denied: the %s \"%s\" is unknown, or is not for users", kind,
                     slice_printable(name, MAX_NAME_BYTES, asked->memory));
}

static bool has_word(const char *words, slice wanted)
{
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (slice_equal((slice){words, size}, wanted))
            return true;
    }
    return false;
}

/* Only of what a user has written: the front doors and other agents make their own requests. */
static bool check_fields(request *asked, const char *allowed)
{
    const msgpack_object_map *given = &asked->fields.map->via.map;
    for (uint32_t at = 0; allowed && asked->key.size > 0 && at < given->size; at++) {
        const msgpack_object *key = &given->ptr[at].key;
        const slice name = key->type == MSGPACK_OBJECT_STR
                               ? (slice){key->via.str.ptr, key->via.str.size}
                               : slice_of("");
        if (!slice_is(name, "op") && !has_word(allowed, name))
            return refuse(asked, "field", name);
    }
    return true;
}

bool access_admit(request *asked, const char *op)
{
    if (asked->user_id == USER_CLUSTER)
        asked->user_id = (uint64_t)map_int_or(&asked->fields, "user", USER_CLUSTER);
    if (asked->user_id == USER_CLUSTER)
        return !asked->fields.failed;
    if (!rights_check_user(asked->door->home->catalog, asked->user_id, &asked->err))
        return false;
    for (size_t at = 0; at < COUNT_OF(ops); at++)
        if (strcmp(op, ops[at].op) == 0)
            return check_fields(asked, ops[at].fields) && check_audience(asked, ops[at].open_to);
    return refuse(asked, "op", slice_of(op));
}

bool access_admit_statement(request *asked, const statement *tree)
{
    if (asked->user_id == USER_CLUSTER)
        return true;
    for (size_t at = 0; at < COUNT_OF(users_statements); at++)
        if (tree->kind == users_statements[at])
            return true;
    return access_check(asked, NULL, RIGHT_ADMIN);
}

bool access_needs_login(const gateway *door)
{
    return door->is_exposed || door->home->catalog->users.are_set_up;
}

scram_verifier access_verifier(const gateway *door, const char *name, uint64_t *user_id)
{
    const catalog *known = door->home->catalog;
    const user_entry *user = users_find(&known->users, name);
    const bool has_password = user && user->verifier.iterations > 0;
    const scram_verifier decoy = scram_verifier_decoy(name, known->cluster_id);
    *user_id = has_password ? user->id : USER_NOBODY;
    return has_password ? user->verifier : decoy;
}
