#include "io/shard/input.h"

#include <errno.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "io/file.h"

enum { LEAST_READ = 4 << 10, MOST_READ = 128 << 10 };

FlInput fl_input_of_memory(const void *data, size_t size)
{
    return (FlInput){.size = size, .data = data, .held = {0, size}, .file = -1};
}

FlInput fl_input_of_file(int file, uint64_t size)
{
    return (FlInput){.size = size, .file = file};
}

void fl_input_free(FlInput *input)
{
    free(input->buffer);
}

/* Reads grow while headers lie close together, and shrink again at a jump over a large value. */
static uint64_t size_to_read(const FlInput *input, FlExtent span)
{
    bool is_near = span.offset < input->held.offset + input->held.size + LEAST_READ;
    uint64_t size = is_near ? fl_min_u64(2 * input->held.size, MOST_READ) : 0;
    size = size < LEAST_READ ? LEAST_READ : size;
    return fl_min_u64(size < span.size ? span.size : size, input->size - span.offset);
}

const uint8_t *fl_input_load(FlInput *input, FlExtent span)
{
    if (input->file < 0 || input->error || !fl_input_has(input, span))
        return NULL;
    size_t size = size_to_read(input, span);
    input->data = NULL;
    if (!input->buffer || size > input->capacity) {
        free(input->buffer);
        input->capacity = size < MOST_READ ? MOST_READ : size;
        input->buffer = malloc(input->capacity);
        if (!input->buffer) {
            input->error = ENOMEM;
            return NULL;
        }
    }
    ssize_t count = fl_read_at(input->file, input->buffer, size, span.offset);
    if (count != (ssize_t)size) {
        input->error = count < 0 ? errno : ENODATA;
        return NULL;
    }
    input->held = (FlExtent){span.offset, size};
    return input->data = input->buffer;
}
