/* What a thread keeps from one sample to the next. */
#ifndef FL_ENGINE_SCRATCH_H
#define FL_ENGINE_SCRATCH_H

#include "codec/decoder.h"

typedef struct FlScratch {
    FlArena arena;
    FlDecoder *image_decoder, *mask_decoder;
} FlScratch;

/* The calling thread's, with an empty arena; freed when the thread ends. NULL without memory. */
FlScratch *fl_scratch(void);

#endif
