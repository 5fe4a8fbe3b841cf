/* Decodes a region of a JPEG through libjpeg-turbo. */
#ifndef FL_CODEC_LIBJPEG_H
#define FL_CODEC_LIBJPEG_H

#include "codec/codec.h"

/* This is one thread's decompressor. */
typedef struct FlLibjpeg FlLibjpeg;

FlLibjpeg *fl_libjpeg_new(void);
void fl_libjpeg_free(FlLibjpeg *jpeg);

/* The file has passed fl_jpeg_read_markers. Gives one channel if it is grey, else RGB. */
FlStatus fl_libjpeg_read(FlLibjpeg *jpeg, const FlReadRequest *request, FlArena *arena,
                         FlImage *image);

#endif
