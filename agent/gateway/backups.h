/* A partition's side of `weir backup`. See docs/protocol.md.
 *
 * While it is paused, a partition takes writes, but nothing from other partitions. So if all are
 * paused before any pins its files, and none resumes until all have, then no copy has read further
 * than the copy of its source goes, and every source still retains what its readers need next. */
#pragma once

#include "agent/gateway/request.h"

request_handler handle_backup_catalog, handle_backup_pause, handle_backup_pin, handle_backup_resume,
    handle_backup_read, handle_backup_end;

/* Lets go of those that were abandoned, or of all. */
void backups_expire(gateway *door, bool all);
