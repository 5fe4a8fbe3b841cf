/* Copies chosen rows of an array into a batch. Nothing here allocates or keeps state. */
#ifndef FL_ENGINE_GATHER_H
#define FL_ENGINE_GATHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_MAX_AXES = 64 };

/* Rows lie in memory with any strides, or one after another in a file. */
typedef struct FlRows {
    const uint8_t *data; /* It is NULL for a file. */
    int file;
    int64_t file_offset;
    int64_t count;
    ptrdiff_t stride;
    size_t size;      /* It counts the bytes of a packed row. */
    size_t swap_size; /* Numbers of this size have their bytes reversed. With 0, none do. */
    /* A row in memory is runs of `run_size` adjacent bytes, laid out along these axes. */
    size_t run_size;
    int axis_count;
    struct {
        ptrdiff_t length, stride;
    } axes[FL_MAX_AXES];
} FlRows;

typedef struct FlChoice {
    const int64_t *indices; /* Negative ones count from the end. */
    /* Each row goes to this slot of the batch. With NULL they go in order. */
    const int64_t *slots;
    int64_t count, slot_count;
} FlChoice;

/* Each slot holds `width` rows: the rows of one sequence, followed by rows of `fill`. */
typedef struct FlPadding {
    const int64_t *lengths; /* The sequences that start at the chosen indices have these lengths. */
    int64_t width;
    const uint8_t *fill;
    size_t fill_size; /* It divides the size of a row. */
    /* Each slot has `width` bytes, which are 1 for a row of the sequence and else 0. */
    uint8_t *mask;
} FlPadding;

typedef enum FlGatherStatus {
    FL_GATHER_OK,
    FL_GATHER_OUT_OF_RANGE,
    FL_GATHER_UNREADABLE, /* errno says why; it is 0 if the file ends too soon. */
} FlGatherStatus;

FlGatherStatus fl_gather(const FlRows *rows, FlChoice choice, uint8_t *batch);
FlGatherStatus fl_gather_padded(const FlRows *rows, FlChoice choice, const FlPadding *padding,
                                uint8_t *batch);

/* Reads the `size` bytes that follow the header of a file. Returns false unless the file starts
 * with exactly `header`. */
bool fl_read_after_header(const char *path, const uint8_t *header, size_t header_size, uint8_t *to,
                          size_t size);

#endif
