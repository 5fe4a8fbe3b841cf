/* Reads local files. */
#ifndef FL_IO_FILE_H
#define FL_IO_FILE_H

#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/status.h"

/* Reads a whole file into the arena. Declines one that is unreadable or longer than `limit`:
 * Python then opens it, and raises what the user would have seen. */
FlStatus fl_read_file(const char *path, size_t limit, FlArena *arena, const uint8_t **data,
                      size_t *size);

/* Reads `size` bytes, or fewer at the end of the file. Returns -1 and sets errno on failure. */
ssize_t fl_read_at(int file, void *buffer, size_t size, uint64_t offset);

/* Returns the process's limit on open files divided by `divisor`, but at most `most`. Code that
 * holds many files open stays within such a share, to leave the rest to the user's program. */
int fl_descriptor_share(int divisor, int most);

#endif
