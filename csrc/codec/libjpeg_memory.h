/* This memory manager keeps all that libjpeg-turbo needs for an image in an arena. */
#ifndef FL_CODEC_LIBJPEG_MEMORY_H
#define FL_CODEC_LIBJPEG_MEMORY_H

#include <stdio.h> /* jpeglib.h needs FILE. */

#include <jpeglib.h>

#include "base/arena.h"

typedef struct FlLibjpegMemory {
    struct jpeg_memory_mgr methods;
    FlArena *arena;
} FlLibjpegMemory;

/* Serves the decompression of 8-bit images without colour quantisation. It frees nothing, and
 * raises JERR_OUT_OF_MEMORY when the arena fails. */
FlLibjpegMemory fl_libjpeg_memory(FlArena *arena);

#endif
