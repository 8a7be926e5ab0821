/* What the machine allows a role. */
#pragma once

#include <stdint.h>

/* 80% of the memory of the machine or of this process's cgroup, whichever is less. */
int64_t machine_memory_share(void);
