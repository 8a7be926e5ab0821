/* Which broker leads: the one whose lease holds the leader's key in etcd.
 *
 * Nothing is safe because of a time here. A broker may believe that it leads after it has been
 * replaced, and then etcd refuses its writes, which all depend on that key. The key is read again
 * and again, not watched, so it does not matter how much history etcd keeps. */
#pragma once

#include "broker/etcd/keys.h"
#include "broker/etcd/link.h"

typedef struct election election;

typedef struct {
    bool has_looked;
    buffer leader_url; /* empty if none leads */
    buffer head;       /* the value of the catalog's head, or empty */
    uint64_t lease;    /* 0 unless this broker has won, and has not heard that it lost */
    bool is_troubled;  /* the last call failed */
    error trouble;
} election_view;

/* `url` is where agents reach this broker. All three are borrowed. */
election *election_new(etcd_link *link, const etcd_keys *keys, const char *url,
                       clock_source *clock);
void election_destroy(election **self);

/* Returns its next deadline. It stands for election if its view shows that none leads. */
int64_t election_step(election *self);
const election_view *election_look(const election *self);
/* Whether it has won, and its lease cannot have run out yet. */
bool election_is_sure(const election *self);

/* Gives the lease up at once. It stands again later if `stands_again`. */
void election_resign(election *self, bool stands_again);
bool election_is_resigning(const election *self);
