/* A progressive file's seek index holds each scan's cursor at the points of a grid. All scans share
 * the grid, because a refinement needs the earlier scans of every block that it passes.
 * docs/internals/stored-formats.md has the layout. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_CHECKPOINTS_H
#define FL_CODEC_JPEG_PROGRESSIVE_CHECKPOINTS_H

#include "codec/jpeg/index.h"
#include "codec/jpeg/progressive/spans.h"

/* Says where a scan's checkpoints lie in the stored value. All of these count bits. */
typedef struct FlJpegScanLayout {
    size_t start;
    int position_bits, run_bits, checkpoint_bits;
} FlJpegScanLayout;

/* All but the value follows from the file alone, so a damaged value can only have wrong
 * checkpoints. One of the steps spans a whole row or a single one. */
typedef struct FlJpegGrid {
    const FlJpegScript *script;
    int column_step; /* It counts MCUs. */
    int row_step;    /* It counts a scan's own rows of units. */
    int columns;     /* A row has this many checkpoints, if it has any. */
    FlJpegScanLayout layout[FL_JPEG_MAX_SCANS];
    size_t size; /* This is the size of the stored value. */
} FlJpegGrid;

FlHash fl_jpeg_progressive_key(const uint8_t *data, size_t size);

void fl_jpeg_grid_init(FlJpegGrid *grid, const FlJpegHeader *header, const FlJpegScript *script);

/* These take a scan's number, and the column and row of one of its units on the grid. A value needs
 * FL_SLACK bytes after it, and starts as zeros. A cursor that is got lies within the stream, and
 * serves up to the next row of the grid. */
void fl_jpeg_set_checkpoint(const FlJpegGrid *grid, uint8_t *value, int number, int x, int y,
                            FlJpegCursor cursor);
FlJpegCursor fl_jpeg_get_checkpoint(const FlJpegGrid *grid, const uint8_t *value, int number, int x,
                                    int y);

#endif
