/* Declares the NEON version of fl_split_row. */
#ifndef FL_BASE_ARM_PLANAR_H
#define FL_BASE_ARM_PLANAR_H

#include <stdint.h>

#include "base/cpu.h"

#if FL_ARM
#define FL_SPLIT_NEON_STEP 16

/* `width` must be at least the number of pixels that the kernel handles in one step. */
void fl_split_neon(uint8_t *const rows[3], const uint8_t *pixels, int width, int pixel_size);
#endif

#endif
