/* Copies chosen rows of an array into a batch. Nothing here allocates or keeps state. */
#ifndef FL_ENGINE_GATHER_H
#define FL_ENGINE_GATHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_MAX_AXES = 64 };

/* Rows in memory with any strides, or one after another in a file. */
typedef struct FlRows {
    const uint8_t *data; /* NULL for a file */
    int file;
    int64_t file_offset;
    int64_t count;
    ptrdiff_t stride;
    size_t size;      /* of a row once it is packed */
    size_t swap_size; /* of the numbers whose bytes are to be reversed, or 0 */
    /* A row in memory is runs of `run_size` adjacent bytes, laid out along these axes. */
    size_t run_size;
    int axis_count;
    struct {
        ptrdiff_t length, stride;
    } axes[FL_MAX_AXES];
} FlRows;

typedef struct FlChoice {
    const int64_t *indices; /* negative ones count from the end */
    const int64_t *slots;   /* where each goes in the batch; NULL for one after another */
    int64_t count, slot_count;
} FlChoice;

/* Each slot holds `width` rows: the rows of one sequence, followed by rows of `fill`. */
typedef struct FlPadding {
    const int64_t *lengths; /* of the sequences that start at the chosen indices */
    int64_t width;
    const uint8_t *fill;
    size_t fill_size; /* divides the size of a row */
    uint8_t *mask;    /* `width` bytes a slot: 1 for a row of the sequence, else 0 */
} FlPadding;

typedef enum FlGatherStatus {
    FL_GATHER_OK,
    FL_GATHER_OUT_OF_RANGE,
    FL_GATHER_UNREADABLE, /* errno says why; it is 0 if the file ends too soon */
} FlGatherStatus;

FlGatherStatus fl_gather(const FlRows *rows, FlChoice choice, uint8_t *batch);
FlGatherStatus fl_gather_padded(const FlRows *rows, FlChoice choice, const FlPadding *padding,
                                uint8_t *batch);

/* Reads the `size` bytes that follow the header of a file. Returns false unless the file starts
 * with exactly `header`. */
bool fl_read_after_header(const char *path, const uint8_t *header, size_t header_size, uint8_t *to,
                          size_t size);

#endif
