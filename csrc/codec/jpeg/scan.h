/* On the first visit to a file, one pass over all of it checks it, records the checkpoints and
 * keeps the coefficients of the MCUs that are wanted. */
#ifndef FL_CODEC_JPEG_SCAN_H
#define FL_CODEC_JPEG_SCAN_H

#include "codec/jpeg/index.h"
#include "codec/jpeg/pairs.h"
#include "codec/jpeg/speculative_scan.h"

/* Holds what a component's blocks are read with. */
typedef struct FlJpegScanComponent {
    const FlJpegSymbol *dc_lookup;
    const FlJpegPairs *pairs;
    const FlJpegCodes *dc_codes, *ac_codes;
    /* These are laid out like a block. No regular coefficient exceeds `largest`, so a quantiser
     * is cut off where that becomes 0. */
    int16_t quantiser[64], largest[64];
    int dc; /* It is the latest block's. */
    /* Each is the square of the largest AC quantiser before a place. */
    uint64_t ceiling[FL_JPEG_PLACES];
} FlJpegScanComponent;

/* It starts as zeros, and is used for file after file, because it keeps its tables. */
typedef struct FlJpegScanner {
    /* A symbol that advances to a place has its value in this slot. Beyond place 64 it is the DC
     * value's, which is written last. The table comes first, where Arm needs no offset to it. */
    uint8_t slot_before[FL_JPEG_PLACES];
    const FlJpegHeader *header;
    const FlJpegStream *stream;
    int mcu;                         /* This one is read next. */
    uint32_t position, end;          /* These span the rest of the restart interval. */
    int restart, next_restart;       /* The restart interval of this number starts at that MCU. */
    int checkpoint, next_checkpoint; /* The same holds for the checkpoint. */
    int interval;                    /* This and `value` are the index's. */
    uint8_t *value;
    FlJpegScanComponent *of_block[FL_JPEG_MAX_MCU_BLOCKS];
    FlJpegScanComponent component[3];
    FlJpegSymbol dc_lookup[3][FL_JPEG_LOOKUP_SIZE];
    FlJpegPairs pairs[3];
} FlJpegScanner;

/* The checkpoints will go into `value`. */
void fl_jpeg_scan_start(FlJpegScanner *scan, const FlJpegHeader *header, const FlJpegTables *tables,
                        const FlJpegStream *stream, const FlJpegIndex *shape, uint8_t *value);

/* The functions below return false unless every symbol and block that they meet is regular, and
 * every restart interval ends in its last byte. */

/* Goes on to MCU `first`, and decodes `count` MCUs from there. */
bool fl_jpeg_scan_decode(FlJpegScanner *scan, int first, int count, int16_t *blocks);

/* Goes on to the end of the file. `speculative` may be NULL. */
bool fl_jpeg_scan_finish(FlJpegScanner *scan, FlJpegSpeculativeScan *speculative);

#endif
