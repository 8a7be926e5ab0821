/* Keeps, for each source, the one writer that may write its mirrors, and its open transaction. */
#pragma once

#include "agent/gateway/request.h"

/* Forgets the writers of sources that have been dropped; or all, if the gateway is closing. */
void mirror_sessions_expire(gateway *door, bool is_closing);
