#ifndef FL_IO_FILE_H
#define FL_IO_FILE_H

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"

/* Reads a whole file into the arena. Declines one that is unreadable or longer than `limit`:
 * Python then opens it, and raises what the user would have seen. */
FlStatus fl_read_file(const char *path, size_t limit, FlArena *arena, const uint8_t **data,
                      size_t *size);

#endif
