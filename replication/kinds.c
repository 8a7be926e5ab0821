#include "replication/kinds.h"

#include "replication/postgres/source.h"
#include "replication/sink.h"

const connector_kind *const connector_kinds[] = {
    &postgres_source,
    &postgres_sink,
    &files_sink,
    NULL,
};
