/* Reads unfiltered rows from an inflater, a group at a time. */
#ifndef FL_CODEC_PNG_ROWS_H
#define FL_CODEC_PNG_ROWS_H

#include "codec/png/inflate.h"
#include "codec/png/layout.h"
#include "codec/png/unfilter.h"

typedef struct FlPngRows {
    FlInflater *inflater;
    size_t row_size;  /* Only the first `group.size` of these bytes are unfiltered. */
    FlPngGroup group; /* It holds the rows that were read last. */
    int y;            /* This is the number of the group's first row. */
} FlPngRows;

/* Prepares for an image, or a pass of one, that is `width` wide. At most `height` rows will be
 * read, for their first `columns` pixels. Returns false when out of memory. */
bool fl_png_rows_init(FlPngRows *rows, FlInflater *inflater, const FlPngLayout *layout, int width,
                      int height, int columns, FlArena *arena);

/* Returns a row of the group, or the row above it, which is all zeros at first. */
static inline uint8_t *fl_png_row(const FlPngRows *rows, int y)
{
    return rows->group.first + (y - rows->y) * (ptrdiff_t)rows->group.stride;
}

/* Returns the number of the next row to be read. */
static inline int fl_png_rows_end(const FlPngRows *rows)
{
    return rows->y + rows->group.count;
}

/* Reads the next group, which stops short of row `end`. Returns false if the stream is damaged. */
bool fl_png_rows_read(FlPngRows *rows, int end);

/* Checks all further rows before row `end`, without unfiltering them. */
bool fl_png_rows_check(const FlPngRows *rows, int end);

#endif
