/* Reads an interlaced PNG, whose pixels come in seven passes over ever finer grids (Adam7). */
#ifndef FL_CODEC_PNG_INTERLACE_H
#define FL_CODEC_PNG_INTERLACE_H

#include "codec/png/convert.h"
#include "codec/png/inflate.h"

/* Checks every pass, and puts the region's pixels into the image. */
FlStatus fl_png_read_passes(FlInflater *inflater, const FlPngConverter *converter, FlRect region,
                            const FlImage *image, FlArena *arena);

#endif
