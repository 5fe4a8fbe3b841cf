/* Describes one read of a file by the seeking decoder, sequential or progressive. */
#ifndef FL_CODEC_JPEG_VISIT_H
#define FL_CODEC_JPEG_VISIT_H

#include "base/image.h"
#include "codec/bytes.h"

typedef struct FlJpegVisit {
    FlRect region;
    int shrink;
    const FlImage *image; /* It is newly allocated, with the region's size. */
    /* It starts as what an earlier visit left, if anything, and ends as what this one used or
     * made. The decoder may read FL_SLACK bytes past its end. */
    FlBytes index;
    bool builds_index; /* If it is not set, nobody wants the index afterwards. */
    bool indexed;      /* The read sets it if the index that it was given was of use. */
} FlJpegVisit;

#endif
