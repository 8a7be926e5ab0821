/* Fills this agent's system tables from the reports of all agents.
 *
 * Each agent has its own system tables, so they work whichever others are down. A census is taken
 * before a query reads them, and every second while anything follows their changes. */
#pragma once

#include "agent/gateway/request.h"

census *census_new(gateway *door);
void census_destroy(census **self);

/* Defers the request, and calls `proceed` once a census that began after now has ended. */
bool census_then(request *asked, request_handler *proceed);

void census_step(census *self);
void census_tick(census *self);
