/* Makes the checks on a JPEG that a cropped decode by libjpeg-turbo does not make. */
#ifndef FL_CODEC_JPEG_MARKERS_H
#define FL_CODEC_JPEG_MARKERS_H

#include "codec/codec.h"

/* Pillow parses the segments before the first scan by itself, and fails on some that libjpeg-turbo
 * passes over. Returns false for those, and for all but 8-bit Huffman-coded frames. */
bool fl_jpeg_read_markers(FlBytes file, FlHeader *header);

/* Returns whether coded data runs to an end-of-image marker, with only restart markers on the way.
 * Reads up to FL_SLACK bytes beyond `scan`. */
bool fl_jpeg_scan_is_whole(FlBytes scan);

#endif
