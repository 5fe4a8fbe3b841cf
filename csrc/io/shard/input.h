/* Shards are parsed from an input, which is a local file or a window on a stream. */
#ifndef FL_IO_SHARD_INPUT_H
#define FL_IO_SHARD_INPUT_H

#include "io/range.h"

/* This limits a member or record of a stream, which has no known end to check a length against. */
#define FL_MAX_STREAMED_SIZE (UINT64_C(1) << 30)

typedef enum FlParse {
    FL_PARSED,
    FL_PARSE_END,   /* The input ends at a place where it may end. */
    FL_PARSE_SHORT, /* It ends too soon, or could not be read. */
    FL_PARSE_BAD,   /* Its `problem` says why. */
} FlParse;

typedef struct FlInput {
    uint64_t size;
    const char *problem;
    int error; /* This is the errno of a failed read. */

    const uint8_t *data;
    FlExtent held; /* This is where the data lies in the input. */
    int file;      /* It is -1 if all is held. */
    uint8_t *buffer;
    size_t capacity;
} FlInput;

/* Both borrow their source. Only the second needs fl_input_free. */
FlInput fl_input_of_memory(const void *data, size_t size);
FlInput fl_input_of_file(int file, uint64_t size);
void fl_input_free(FlInput *input);

static inline bool fl_input_has(const FlInput *input, FlExtent span)
{
    return fl_extent_contains((FlExtent){0, input->size}, span);
}

static inline bool fl_input_exceeds_limit(const FlInput *input, uint64_t size)
{
    return input->file < 0 && size > FL_MAX_STREAMED_SIZE;
}

const uint8_t *fl_input_load(FlInput *input, FlExtent span);

/* Returns bytes that last until the next view, or NULL if the input lacks them or cannot be
 * read. */
static inline const uint8_t *fl_input_view(FlInput *input, FlExtent span)
{
    if (input->data && fl_extent_contains(input->held, span))
        return input->data + (span.offset - input->held.offset);
    return fl_input_load(input, span);
}

static inline FlParse fl_input_reject(FlInput *input, const char *problem)
{
    input->problem = problem;
    return FL_PARSE_BAD;
}

#endif
