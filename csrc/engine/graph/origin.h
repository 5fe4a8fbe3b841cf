/* A graph's pixels come from its sources, and from what earlier computations have kept.
 * Nothing here needs the graph's lock. */
#ifndef FL_ENGINE_GRAPH_ORIGIN_H
#define FL_ENGINE_GRAPH_ORIGIN_H

#include "codec/bytes.h"
#include "engine/pool.h"
#include "engine/record.h"
#include "engine/scratch.h"

/* Holds a part of an image, in memory of its own. All zeros keeps nothing. */
typedef struct FlKept {
    FlBlock *block; /* It holds one reference. */
    FlRect rect;
    FlTile tile; /* Its pixels and tables are in the block. */
} FlKept;

/* Copies a tile that holds `rect`. Returns false when out of memory. */
bool fl_keep(const FlTile *tile, FlRect rect, FlPool *pool, FlKept *kept);

/* All zeros is a plain black image. */
typedef struct FlOrigin {
    FlField field; /* It has bytes or pixels, and is absent for a plain colour. */
    uint8_t color[FL_MAX_CHANNELS];
    FlBlock *file;           /* It holds the bytes, with the slack that codecs need. */
    FlDecodeOptions options; /* It holds a reference to its store. */
    FlBytes index;           /* It is empty, or its own copy of what the check left in a memo. */
    double least_read;       /* Any read of the file counts as at least this many pixels. */
    void *owner;             /* It keeps the pixels alive. */
    void (*release_owner)(void *owner);
} FlOrigin;

/* Describes a file that Pillow is sure to read without an error. */
typedef struct FlOpened {
    FlCanvas canvas;
    FlOrigin origin; /* It is all zeros if the check had to decode it all, into `kept`. */
    FlKept kept;
} FlOpened;

/* Checks a file, which is copied. With `narrows_grey`, a grey file has one channel in the RGB
 * mode too. On FL_OK the caller owns what is in `opened`. */
FlStatus fl_origin_open(FlBytes file, const FlDecodeOptions *options, bool narrows_grey,
                        FlPool *pool, FlOpened *opened);

/* Brings a region into the scratch arena. A file may still be declined, for damage that Pillow
 * passes over. */
FlStatus fl_origin_read(const FlOrigin *origin, FlCanvas canvas, FlRect region, FlScratch *scratch,
                        FlImage *image);

void fl_origin_release(FlOrigin *origin);

#endif
