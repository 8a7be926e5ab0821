/* The types that hold a value without loss. */
#pragma once

#include "base/json.h"
#include "topics/input/spelling.h"
#include "topics/message.h"

#define TYPE_BIT(id) (UINT32_C(1) << (id))

/* Of a value, or of all in a column. */
typedef struct {
    /* A TYPE_BIT for each: with a decimal point or the month first, and with the other reading. */
    uint32_t types[2];
    uint8_t marks; /* the bits below */
} fitting;

enum {
    FITTING_DIFFERS = 1,      /* the two readings give two values */
    FITTING_HAS_COMMA = 2,    /* in a number */
    FITTING_HAS_POINT = 4,    /* in a number that was written as text */
    FITTING_SAYS_YES = 8,     /* a word for a boolean that may be a word for something else */
    FITTING_SAYS_NO = 16,     /* the same */
    FITTING_NEEDS_ORDER = 32, /* a date with a year of two digits */
};

#define FITTING_ALL ((fitting){{UINT32_MAX, UINT32_MAX}, 0})

static inline void fitting_narrow(fitting *self, fitting other)
{
    self->types[0] &= other.types[0];
    self->types[1] &= other.types[1];
    self->marks |= other.marks;
}

fitting fitting_of_cell(slice text, const input_options *options, arena *scratch);
fitting fitting_of_json(const json_node *node, const input_options *options, arena *scratch);
fitting fitting_of_msgpack(const msgpack_object *object, arena *scratch);
