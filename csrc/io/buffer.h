/* A buffer is memory that grows at its end. All zeros is an empty buffer; its owner frees
 * `data`. */
#ifndef FL_IO_BUFFER_H
#define FL_IO_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A buffer stays below 4 GiB, so positions in it fit in 32 bits. */
typedef struct FlBuffer {
    uint8_t *data;
    uint32_t size, capacity;
    bool failed; /* Something did not fit, and nothing is added from then on. */
} FlBuffer;

bool fl_buffer_add(FlBuffer *buffer, const void *data, size_t size);
bool fl_buffer_add_varint(FlBuffer *buffer, uint64_t value);

/* Adds the size as a varint, then the data. */
bool fl_buffer_add_string(FlBuffer *buffer, const void *data, size_t size);

#endif
