/* A cluster's users, and what they have been granted. rights.h says what follows from that. */
#pragma once

#include "base/keys.h"
#include "base/schema.h"
#include "base/scram.h"

/* In place of a user's id. */
enum {
    USER_CLUSTER = 0,  /* whoever has the cluster's key, or was not asked to log in */
    USER_EVERYONE = 1, /* PUBLIC, in a grant */
};

/* In place of a relation's id: every relation, present or to come. */
enum { GRANT_ON_CLUSTER = 0 };

/* Admin includes the other two. To call a procedure is to write it. */
enum { RIGHT_READ = 1, RIGHT_WRITE = 2, RIGHT_ADMIN = 4, RIGHTS_ALL = 7 };

typedef struct {
    uint64_t id; /* never used again */
    char name[MAX_NAME_BYTES + 1];
    scram_verifier verifier;
    /* The public keys by which ZeroMQ knows the user. Either may be empty. */
    curve_key password_key, own_key;
} user_entry;

typedef struct {
    uint64_t user_id, relation_id;
    unsigned rights;
} grant_entry;

typedef struct {
    bool are_set_up;            /* there is a user, or has been one */
    VECTOR(user_entry) entries; /* by rising id */
    VECTOR(grant_entry) grants; /* by user, then by relation */
} user_list;

user_list users_copy(const user_list *self);
void users_free(user_list *self);

/* These return NULL if there is none. */
const user_entry *users_find(const user_list *self, const char *name);
const user_entry *users_find_id(const user_list *self, uint64_t id);
const user_entry *users_find_key(const user_list *self, slice key);
/* Also takes the user's grants away. */
void users_remove(user_list *self, uint64_t id);

/* What was granted to just this user on just this relation. */
unsigned users_granted(const user_list *self, uint64_t user_id, uint64_t relation_id);
void users_set_granted(user_list *self, grant_entry changed);
void users_forget_relation(user_list *self, uint64_t relation_id);
