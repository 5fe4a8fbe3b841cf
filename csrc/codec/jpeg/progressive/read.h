/* Reads a region of a progressive file for the seeking decoder. */
#ifndef FL_CODEC_JPEG_PROGRESSIVE_READ_H
#define FL_CODEC_JPEG_PROGRESSIVE_READ_H

#include "base/status.h"
#include "codec/jpeg/header.h"
#include "codec/jpeg/visit.h"

typedef struct FlJpegProgressive {
    FlBytes file;
    FlJpegHeader header;
    FlJpegDefinitions defined; /* These are as at the first scan. */
} FlJpegProgressive;

/* Returns false unless this is a kind of progressive file that the seeking decoder reads. */
bool fl_jpeg_probe_progressive(FlJpegProgressive *jpeg, FlBytes file);

/* Irregular values are found only in the region's own blocks, since no others bear on its pixels,
 * and Pillow refuses no file for them. */
FlStatus fl_jpeg_read_progressive(FlJpegProgressive *jpeg, FlJpegVisit *visit, FlArena *arena);

#endif
