#include "replication/kinds.h"

#include "replication/sink.h"

const connector_kind *const connector_kinds[] = {
    &postgres_sink,
    &files_sink,
    NULL,
};
