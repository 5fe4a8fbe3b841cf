/* Parses the segments of a JPEG file up to its entropy-coded data. */
#ifndef FL_CODEC_JPEG_HEADER_H
#define FL_CODEC_JPEG_HEADER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "codec/bytes.h"

enum { FL_JPEG_MAX_MCU_BLOCKS = 6 };

/* Tables point into the file. A Huffman table is 16 counts, then its symbols. */
typedef struct FlJpegComponent {
    const uint8_t *dc_table, *ac_table;
    uint16_t quantiser[64]; /* It is in zigzag order. */
} FlJpegComponent;

typedef struct FlJpegHeader {
    int width, height;
    int components; /* It is 1 (grey) or 3 (YCbCr). */
    /* An MCU has these luma blocks, and one block of each chroma component. */
    int luma_columns, luma_rows;
    int mcu_blocks;            /* It counts the blocks of all components. */
    int mcu_columns, mcu_rows; /* These span the whole image. */
    /* It counts MCUs, and is the whole image if the file has no restart markers. */
    int restart_interval;
    FlJpegComponent component[3];
    const uint8_t *scan, *end; /* These span the entropy-coded data, up to the end of the file. */
} FlJpegHeader;

/* Holds what the segments so far have defined. */
typedef struct FlJpegDefinitions {
    const uint8_t *frame;
    bool is_progressive;
    const uint8_t *quantiser[4]; /* Each points at the byte that gives the precision. */
    const uint8_t *huffman[2][4];
    int restart_interval;
    bool jfif;
    int adobe_transform; /* It is -1 without an Adobe segment. */
    FlBytes scan;        /* This is the header of the latest scan. */
} FlJpegDefinitions;

/* Returns false unless this is a kind of sequential file that the seeking decoder reads.
 * docs/internals/jpeg-index.md lists those. */
bool fl_jpeg_parse_header(FlJpegHeader *header, const uint8_t *data, size_t size);

/* Does the part of that which progressive files share: all but the components' tables. */
bool fl_jpeg_parse_frame(FlJpegHeader *header, FlJpegDefinitions *defined, const uint8_t *data,
                         size_t size);

/* Takes segments off `rest`, up to a scan's data or the end of the image. Returns the marker SOS or
 * EOI, or 0 after anything irregular. */
int fl_jpeg_read_segments(FlJpegDefinitions *defined, FlBytes *rest);

/* Gives a component its quantiser as it is defined now. Returns false if there is none. */
bool fl_jpeg_set_quantiser(FlJpegHeader *header, const FlJpegDefinitions *defined, int c);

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
