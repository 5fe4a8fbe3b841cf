/* Reads and writes integers of seven bits a byte, lowest first, as in protocol buffers. */
#ifndef FL_IO_VARINT_H
#define FL_IO_VARINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_VARINT_MAX_SIZE 10

static inline bool fl_varint_read(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Returns how many bytes it wrote. */
static inline size_t fl_varint_write(uint8_t bytes[FL_VARINT_MAX_SIZE], uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return size;
}

#endif
