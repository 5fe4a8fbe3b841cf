#ifndef FL_CODEC_JPEG_ARM_KERNELS_H
#define FL_CODEC_JPEG_ARM_KERNELS_H

#include "codec/jpeg/kernels.h"

void fl_jpeg_inverse_dct_2_neon(const FlJpegBlockRow *row);
void fl_jpeg_inverse_dct_4_neon(const FlJpegBlockRow *row);
void fl_jpeg_inverse_dct_8_neon(const FlJpegBlockRow *row);
void fl_jpeg_upsample_neon(const FlJpegUpsampling *rows, uint8_t *out);
void fl_jpeg_to_rgb_neon(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count);

#endif
