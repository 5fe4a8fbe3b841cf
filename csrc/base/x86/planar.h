/* Declares the vector versions of fl_split_row. */
#ifndef FL_BASE_X86_PLANAR_H
#define FL_BASE_X86_PLANAR_H

#include <stdint.h>

#include "base/cpu.h"

#if FL_X86
#define FL_SPLIT_AVX2_STEP 32

/* `width` must be at least the number of pixels that the kernel handles in one step. */
void fl_split_avx2(uint8_t *const rows[3], const uint8_t *pixels, int width, int pixel_size);
void fl_split_avx512(uint8_t *const rows[3], const uint8_t *pixels, int width, int pixel_size);
#endif

#endif
