/* All that a role may touch outside its own memory. */
#pragma once

#include "base/clock.h"
#include "base/disk.h"
#include "base/net.h"

typedef struct {
    clock_source *clock;
    disk *disk;
    net *net;
    /* Takes one line for the operator. */
    void (*report)(const char *role, const char *line);
} platform;

PRINTF_LIKE(3)
void platform_report(const platform *self, const char *role, const char *format, ...);

/* The machine's clock and disk and a new ZeroMQ net, reporting to standard error. */
platform platform_system(void);
