/* Holds what a thread keeps from one sample to the next. */
#ifndef FL_ENGINE_SCRATCH_H
#define FL_ENGINE_SCRATCH_H

#include "codec/decoder.h"
#include "codec/jpeg/seek.h"

typedef struct FlScratch {
    FlArena arena;
    FlDecoder *image_decoder, *mask_decoder;
    FlJpegSeeker *seeker; /* Code that needs one without a decoder makes it at its first use. */
} FlScratch;

/* Returns the calling thread's scratch memory with its arena emptied, or NULL when out of memory.
 * It is freed when the thread ends. */
FlScratch *fl_scratch(void);

#endif
