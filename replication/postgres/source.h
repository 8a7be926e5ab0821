/* CREATE SOURCE ... FROM POSTGRES: mirrors tables through a logical replication slot. */
#pragma once

#include "replication/connector.h"

extern const connector_kind postgres_source;
