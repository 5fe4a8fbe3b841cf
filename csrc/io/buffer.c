#include "io/buffer.h"

#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "io/varint.h"

static bool make_room(FlBuffer *buffer, size_t size)
{
    if (buffer->data && size <= buffer->capacity - buffer->size)
        return true;
    if (size > UINT32_MAX - buffer->size)
        return false;
    uint64_t capacity = fl_min_u64(2 * ((uint64_t)buffer->size + size) + 256, UINT32_MAX);
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = (uint32_t)capacity;
    return true;
}

bool fl_buffer_add(FlBuffer *buffer, const void *data, size_t size)
{
    buffer->failed = buffer->failed || !make_room(buffer, size);
    if (!buffer->failed && size) {
        memcpy(buffer->data + buffer->size, data, size);
        buffer->size += (uint32_t)size;
    }
    return !buffer->failed;
}

bool fl_buffer_add_varint(FlBuffer *buffer, uint64_t value)
{
    uint8_t bytes[FL_VARINT_MAX_SIZE];
    return fl_buffer_add(buffer, bytes, fl_varint_write(bytes, value));
}

bool fl_buffer_add_string(FlBuffer *buffer, const void *data, size_t size)
{
    return fl_buffer_add_varint(buffer, size) && fl_buffer_add(buffer, data, size);
}
