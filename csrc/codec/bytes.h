/* Reads spans of a file's bytes, and the integers in them. */
#ifndef FL_CODEC_BYTES_H
#define FL_CODEC_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct FlBytes {
    const uint8_t *data;
    size_t size;
} FlBytes;

/* The prefix is a string literal, which may hold zeros. */
#define FL_STARTS_WITH(bytes, prefix)                                                              \
    ((bytes).size >= sizeof(prefix) - 1 && memcmp((bytes).data, prefix, sizeof(prefix) - 1) == 0)

/* `count` is at most the size. */
static inline FlBytes fl_bytes_after(FlBytes bytes, size_t count)
{
    return (FlBytes){bytes.data + count, bytes.size - count};
}

static inline uint32_t fl_big_endian(const uint8_t *bytes, int count)
{
    uint32_t value = 0;
    for (int i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint32_t fl_little_endian(const uint8_t *bytes, int count)
{
    uint32_t value = 0;
    for (int i = count - 1; i >= 0; i--)
        value = value << 8 | bytes[i];
    return value;
}

#endif
