/* The segments of a JPEG file up to its entropy-coded data. */
#ifndef FL_CODEC_JPEG_HEADER_H
#define FL_CODEC_JPEG_HEADER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_JPEG_MAX_MCU_BLOCKS = 6 };

/* Tables point into the file. A Huffman table is 16 counts, then its symbols. */
typedef struct FlJpegComponent {
    const uint8_t *dc_table, *ac_table;
    uint16_t quantiser[64]; /* in zigzag order */
} FlJpegComponent;

typedef struct FlJpegHeader {
    int width, height;
    int components;              /* 1 (grey) or 3 (YCbCr) */
    int luma_columns, luma_rows; /* blocks in an MCU; each chroma component has one */
    int mcu_blocks;              /* of all components */
    int mcu_columns, mcu_rows;   /* of the image */
    int restart_interval;        /* in MCUs; the whole image if the file has no restart markers */
    FlJpegComponent component[3];
    const uint8_t *scan, *end; /* from the entropy-coded data to the end of the file */
} FlJpegHeader;

/* Returns false unless this is a kind of file that the seeking decoder reads. docs/jpeg-index.md
 * lists those. */
bool fl_jpeg_parse_header(FlJpegHeader *header, const uint8_t *data, size_t size);

static inline int fl_jpeg_mcus(const FlJpegHeader *header)
{
    return header->mcu_columns * header->mcu_rows;
}

/* Returns the component that a block of an MCU belongs to. */
static inline int fl_jpeg_block_component(const FlJpegHeader *header, int block)
{
    int luma_blocks = header->luma_columns * header->luma_rows;
    return block < luma_blocks ? 0 : block == luma_blocks ? 1 : 2;
}

#endif
