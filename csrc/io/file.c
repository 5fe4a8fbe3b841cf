#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numeric.h"
#include "base/system.h"

/* Never maps the file: a mapped file that shrinks kills the process. */
static FlStatus read_to_end(int file, size_t limit, FlArena *arena, const uint8_t **data,
                            size_t *size)
{
    struct stat status;
    if (fstat(file, &status) != 0 || (uint64_t)status.st_size > limit)
        return FL_DECLINED;
    /* Pipes and some user-space file systems give no size. */
    bool size_is_known = status.st_size > 0;
    size_t capacity = size_is_known ? (size_t)status.st_size : 1 << 16, filled = 0;
    uint8_t *buffer = fl_arena_alloc(arena, capacity);
    while (buffer) {
        ssize_t count = read(file, buffer + filled, fl_min_u64(capacity - filled, FL_LONGEST_READ));
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return FL_DECLINED;
        filled += (size_t)count;
        if (count == 0 || (filled == capacity && size_is_known)) {
            *data = buffer;
            *size = filled;
            return FL_OK;
        }
        if (filled == capacity) {
            if (capacity > limit / 2)
                return FL_DECLINED;
            uint8_t *larger = fl_arena_alloc(arena, capacity *= 2);
            buffer = larger ? memcpy(larger, buffer, filled) : NULL;
        }
    }
    return FL_NO_MEMORY;
}

FlStatus fl_read_file(const char *path, size_t limit, FlArena *arena, const uint8_t **data,
                      size_t *size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return FL_DECLINED;
    FlStatus status = read_to_end(file, limit, arena, data, size);
    close(file);
    return status;
}

ssize_t fl_read_at(int file, void *buffer, size_t size, uint64_t offset)
{
    size_t filled = 0;
    while (filled < size) {
        size_t wanted = fl_min_u64(size - filled, FL_LONGEST_READ);
        ssize_t count = pread(file, (char *)buffer + filled, wanted, (off_t)(offset + filled));
        if (count == 0)
            break;
        if (count > 0)
            filled += (size_t)count;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)filled;
}

int fl_descriptor_share(int divisor, int most)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return 0;
    return (int)fl_min_u64(limit.rlim_cur / divisor, most);
}
