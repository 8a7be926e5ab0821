/* The kinds of source and sink that there are. */
#pragma once

#include "replication/connector.h"

/* Ends with NULL. */
extern const connector_kind *const connector_kinds[];
