/* Files on their way to a host: for each a line with its size and path, and then its bytes. */
#pragma once

#include "base/buffer.h"

void parcel_add(buffer *self, const char *path, slice contents);
/* Writes the files, in their order. A parcel that was cut short gives no file in part. */
bool parcel_unpack(slice self, arena *memory, error *err);
