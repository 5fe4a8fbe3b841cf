/* A progressive file's script is the list of its scans. Each scan gives some bits of some of the
 * coefficients, for every block of its components. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_SCRIPT_H
#define FL_CODEC_JPEG_PROGRESSIVE_SCRIPT_H

#include "codec/jpeg/huffman.h"
#include "codec/jpeg/stream.h"

enum {
    FL_JPEG_MAX_SCANS = 64,
    /* No coefficient has more bits than this, so none wraps around in an int16_t. */
    FL_JPEG_MAX_SCAN_BITS = 14,
};

typedef enum FlJpegScanKind {
    FL_JPEG_DC_FIRST,
    FL_JPEG_DC_REFINEMENT,
    FL_JPEG_AC_FIRST,
    FL_JPEG_AC_REFINEMENT,
    FL_JPEG_SCAN_KINDS,
} FlJpegScanKind;

typedef struct FlJpegScanTable {
    FlJpegSymbol lookup[FL_JPEG_LOOKUP_SIZE];
    FlJpegCodes codes;
} FlJpegScanTable;

typedef struct FlJpegUnitBlock {
    int component;
    int place;                    /* It counts blocks from the start of the MCU. */
    const FlJpegScanTable *table; /* A DC refinement has none. */
} FlJpegUnitBlock;

/* A scan goes through units, row by row. With one component, as in every AC scan, a unit is a
 * block. With several, it is all of their blocks in an MCU. */
typedef struct FlJpegScan {
    FlJpegScanKind kind;
    int first, last; /* These bound the band of coefficients, in zigzag order. */
    int low_bit;     /* This is the lowest bit of the coefficients that the scan gives. */
    int components;
    int unit_blocks;
    FlJpegUnitBlock block[FL_JPEG_MAX_MCU_BLOCKS];
    int columns, rows;    /* These count the units of the whole image. */
    int across, down;     /* These count the units of an MCU. */
    int restart_interval; /* It counts units, and is all of them if there are no restart markers. */
    FlJpegStream stream;
} FlJpegScan;

typedef struct FlJpegScript {
    FlJpegScan *scans;
    int count;
} FlJpegScript;

static inline bool fl_jpeg_is_ac_scan(const FlJpegScan *scan)
{
    return scan->first > 0;
}

/* Reads on from fl_jpeg_parse_frame to the end of the image, and gives the header its quantisers.
 * It declines a file unless its scans give every bit of every coefficient, once and in order. */
FlStatus fl_jpeg_read_script(FlJpegScript *script, FlJpegHeader *header, FlJpegDefinitions defined,
                             FlArena *arena);

#endif
