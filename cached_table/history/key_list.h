/* Keys that are numbered as they are added, and can be found again. One may be there many times. */
#pragma once

#include "cached_table/history/record.h"

typedef struct key_list key_list;

/* With one reference. The first key gets the number `first`. */
key_list *key_list_new(uint64_t first);
key_list *key_list_retain(key_list *self);
void key_list_release(key_list **self);
size_t key_list_bytes(const key_list *self);

void key_list_add(key_list *self, key_ref key, uint32_t tag);
uint64_t key_list_first(const key_list *self);
/* The number that the next key will get. */
uint64_t key_list_end(const key_list *self);
key_ref key_list_at(const key_list *self, uint64_t number);
/* Whether the key has a number from `first` and below `end`. */
bool key_list_has(const key_list *self, key_ref key, uint32_t tag, uint64_t first, uint64_t end);
