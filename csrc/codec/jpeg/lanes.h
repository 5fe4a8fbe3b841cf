/* Entropy-decodes many independent pieces of one stream, side by side, each in a lane of its own.
 * Within a piece every symbol depends on the one before it, so a single piece cannot keep a
 * processor busy. */
#ifndef FL_CODEC_JPEG_LANES_H
#define FL_CODEC_JPEG_LANES_H

#include "codec/jpeg/huffman.h"
#include "codec/jpeg/index.h"
#include "codec/jpeg/stream.h"

/* A piece is one or more whole MCUs with no restart marker between them. */
typedef struct FlJpegPiece {
    FlJpegCheckpoint start;
    uint32_t first_block, end_block; /* The piece is decoded into these blocks. */
    uint32_t bits;                   /* This estimate serves the scheduling. */
} FlJpegPiece;

/* A lane writes only the coefficients that are coded, and DC as a difference. Whatever a piece's
 * position within the stream, and whatever the bits there, it stays within its blocks. */
typedef struct FlJpegLaneWork {
    const FlJpegHeader *header;
    FlJpegTables *tables;
    const FlJpegStream *stream;
    const FlJpegPiece *pieces;
    int piece_count;
    int16_t *blocks; /* They start as zeros. The block before the first is scratch. */
} FlJpegLaneWork;

/* Says which decoder runs at the levels that have vector lanes. */
typedef enum FlJpegLaneKind {
    FL_JPEG_LANES_FASTEST, /* The first few images are timed to find it. */
    FL_JPEG_LANES_PORTABLE,
    FL_JPEG_LANES_VECTOR,
} FlJpegLaneKind;

/* Forces one kind of lanes in the whole process, for tests and timings. With AVX-512, the vector
 * kind also forces a speculative scan, and the portable kind rules one out. */
void fl_jpeg_force_lanes(FlJpegLaneKind kind);
FlJpegLaneKind fl_jpeg_forced_lanes(void);

/* Decodes all of the pieces. Returns false when out of memory. */
bool fl_jpeg_run_lanes(const FlJpegLaneWork *work, FlArena *arena);

#endif
