/* Turns a record's field into pixels. The field is read and probed first, and decoded once the
 * region is known. */
#ifndef FL_ENGINE_SOURCE_H
#define FL_ENGINE_SOURCE_H

#include "codec/bytes.h"
#include "engine/counters.h"
#include "engine/record.h"

typedef struct FlSource {
    const FlField *field;
    FlDecodeOptions options;
    FlDecoder *decoder;
    FlBytes file;     /* fl_field_load gives this. */
    FlCanvas canvas;  /* fl_source_open sets this. */
    FlImageInfo info; /* fl_source_open sets this too, if the field is encoded. */
} FlSource;

/* Starts to fetch a small image in memory, whose cache misses cost as much as its transforms. */
void fl_field_prefetch(const FlField *field);

/* Brings an encoded field's bytes into the arena. Does nothing for any other field. */
FlStatus fl_field_load(const FlField *field, FlArena *arena, FlStopwatch *watch, FlBytes *file);

FlCanvas fl_pixels_canvas(const FlPixels *pixels);

/* Makes a planar copy in the arena. Returns false when out of memory. */
bool fl_pixels_copy(const FlPixels *pixels, FlRect region, FlArena *arena, FlImage *image);

/* Finds the canvas, from the header if the field is encoded. */
FlStatus fl_source_open(FlSource *source, FlStopwatch *watch);
/* Decodes or copies a region into the arena. `shrink` is as for fl_decoder_read. */
FlStatus fl_source_read(const FlSource *source, FlRect region, int shrink, FlArena *arena,
                        FlStopwatch *watch, FlImage *image);

#endif
