#include "engine/gather.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/cpu.h"
#include "io/file.h"

/* Shuffled rows miss every cache, so those soon to come are fetched while one is copied. Within a
 * long row the processor does that by itself. */
enum { ROWS_AHEAD = 8, BYTES_AHEAD = 512 };

/* Leaves errno at 0 if the file ends too soon. */
static bool read_all(int file, uint8_t *to, size_t size, int64_t offset)
{
    ssize_t count = fl_read_at(file, to, size, offset);
    if (count >= 0)
        errno = 0;
    return count == (ssize_t)size;
}

/* With a constant size the compiler makes a single move of it. */
static inline void copy(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else if (size == 1)
        *to = *from;
    else
        memcpy(to, from, size);
}

/* Returns the end of what it wrote. */
static uint8_t *pack(const FlRows *rows, int axis, const uint8_t *from, uint8_t *to)
{
    ptrdiff_t length = rows->axes[axis].length, stride = rows->axes[axis].stride;
    size_t run_size = rows->run_size;
    bool is_last = axis == rows->axis_count - 1;
    for (ptrdiff_t i = 0; i < length; i++) {
        if (is_last) {
            copy(to, from + i * stride, run_size);
            to += run_size;
        } else {
            to = pack(rows, axis + 1, from + i * stride, to);
        }
    }
    return to;
}

static inline void reverse_each(uint8_t *bytes, size_t size, size_t unit)
{
    for (uint8_t *number = bytes; number < bytes + size; number += unit) {
        for (size_t i = 0; i < unit / 2; i++) {
            uint8_t low = number[i];
            number[i] = number[unit - 1 - i];
            number[unit - 1 - i] = low;
        }
    }
}

static void swap_bytes(uint8_t *bytes, size_t size, size_t unit)
{
    if (unit == 2)
        reverse_each(bytes, size, 2);
    else if (unit == 4)
        reverse_each(bytes, size, 4);
    else
        reverse_each(bytes, size, unit);
}

static inline bool copy_rows(const FlRows *rows, int64_t first, int64_t count, uint8_t *to)
{
    size_t size = (size_t)count * rows->size;
    if (size == 0)
        return true;
    if (!rows->data) {
        if (!read_all(rows->file, to, size, rows->file_offset + first * rows->stride))
            return false;
    } else if (rows->axis_count > 0) {
        for (int64_t i = 0; i < count; i++)
            pack(rows, 0, rows->data + (first + i) * rows->stride, to + i * rows->size);
    } else if (rows->stride == (ptrdiff_t)rows->size) {
        copy(to, rows->data + first * rows->stride, size);
    } else {
        for (int64_t i = 0; i < count; i++)
            copy(to + i * rows->size, rows->data + (first + i) * rows->stride, rows->size);
    }
    if (rows->swap_size)
        swap_bytes(to, size, rows->swap_size);
    return true;
}

static inline void prefetch(const FlRows *rows, int64_t index, size_t size)
{
    if (!rows->data || index < 0 || index >= rows->count)
        return;
    for (size_t at = 0; at < size && at < BYTES_AHEAD; at += FL_CACHE_LINE)
        __builtin_prefetch(rows->data + index * rows->stride + at);
}

static inline bool find_slot(FlChoice choice, int64_t i, int64_t *slot)
{
    *slot = choice.slots ? choice.slots[i] : i;
    return *slot >= 0 && *slot < choice.slot_count;
}

FlGatherStatus fl_gather(const FlRows *rows, FlChoice choice, uint8_t *batch)
{
    for (int64_t i = 0; i < choice.count; i++) {
        if (i + ROWS_AHEAD < choice.count)
            prefetch(rows, choice.indices[i + ROWS_AHEAD], rows->run_size);
        int64_t index = choice.indices[i], slot;
        index += index < 0 ? rows->count : 0;
        if (index < 0 || index >= rows->count || !find_slot(choice, i, &slot))
            return FL_GATHER_OUT_OF_RANGE;
        if (!copy_rows(rows, index, 1, batch + slot * rows->size))
            return FL_GATHER_UNREADABLE;
    }
    return FL_GATHER_OK;
}

static void fill(uint8_t *to, size_t size, const FlPadding *padding)
{
    if (size == 0)
        return;
    memcpy(to, padding->fill, padding->fill_size);
    for (size_t done = padding->fill_size; done < size; done *= 2)
        memcpy(to + done, to, done < size - done ? done : size - done);
}

FlGatherStatus fl_gather_padded(const FlRows *rows, FlChoice choice, const FlPadding *padding,
                                uint8_t *batch)
{
    int64_t width = padding->width;
    for (int64_t i = 0; i < choice.count; i++) {
        if (i + ROWS_AHEAD < choice.count)
            prefetch(rows, choice.indices[i + ROWS_AHEAD],
                     rows->run_size * (size_t)padding->lengths[i + ROWS_AHEAD]);
        int64_t first = choice.indices[i], length = padding->lengths[i], slot;
        if (first < 0 || length < 0 || length > width || first > rows->count - length ||
            !find_slot(choice, i, &slot))
            return FL_GATHER_OUT_OF_RANGE;
        uint8_t *to = batch + slot * width * rows->size, *mask = padding->mask + slot * width;
        if (!copy_rows(rows, first, length, to))
            return FL_GATHER_UNREADABLE;
        fill(to + length * rows->size, (width - length) * rows->size, padding);
        memset(mask, 1, length);
        memset(mask + length, 0, width - length);
    }
    return FL_GATHER_OK;
}

bool fl_read_after_header(const char *path, const uint8_t *header, size_t header_size, uint8_t *to,
                          size_t size)
{
    uint8_t found[4096];
    int file = header_size <= sizeof found ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
    if (file < 0)
        return false;
    bool ok = read_all(file, found, header_size, 0) && memcmp(found, header, header_size) == 0 &&
              read_all(file, to, size, (int64_t)header_size);
    close(file);
    return ok;
}
