/* A simulated cluster with some relations, made anew for each input so that a failure repeats. */
#pragma once

#include "tests/support/simulation/world.h"

/* How many steps an input gets, since a query may be endless. */
#define STAGE_STEPS 100

/* a1 has the stream s, the CTable t, the history h, the view v, and the trigger g on s, which calls
 * the procedure p with its window w; a2 has the CTable far. */
world *stage_new(void);
/* Fails if the input has stopped an agent. */
void stage_destroy(world **self);
