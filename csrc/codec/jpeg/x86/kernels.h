#ifndef FL_CODEC_JPEG_X86_KERNELS_H
#define FL_CODEC_JPEG_X86_KERNELS_H

#include "codec/jpeg/block.h"
#include "codec/jpeg/kernels.h"

/* The transforms scale coefficients by 16, which regular ones allow, and their weights to suit.
 * The result of the first pass is then just the upper half of each sum. */
enum {
    TERM_SCALE_BITS = 4,
    COLUMN_ROUNDING = 1 << 15,
    SAMPLE_SHIFT = 3, /* The upper half needs this shift after the second pass. */
    ROW_ROUNDING = (2 * 128 + 1) << (15 + SAMPLE_SHIFT), /* This rounds and also centres. */
};

/* The weights' parts after 1 and 2, for a rounding multiplication with 15 fractional bits. These
 * give libjpeg's result for every chroma value. */
enum { RED_FRACTION = 13173, BLUE_FRACTION = -7471 };

/* Packs two 16-bit factors for a multiply-add. */
static inline int word_pair(int first, int second)
{
    return (int)((uint32_t)second << 16 | (uint16_t)first);
}

/* Returns the factors for pair `pair` of the inputs. */
static inline int weight_pair(const FlJpegWeights weights, int pair, int scale)
{
    return word_pair(weights[2 * pair] * scale, weights[2 * pair + 1] * scale);
}

size_t fl_jpeg_unstuff_avx2(const uint8_t **in, const uint8_t *stop, uint8_t *out);
void fl_jpeg_inverse_dct_2_avx2(const FlJpegBlockRow *row);
void fl_jpeg_inverse_dct_4_avx2(const FlJpegBlockRow *row);
void fl_jpeg_inverse_dct_8_avx2(const FlJpegBlockRow *row);
void fl_jpeg_upsample_avx2(const FlJpegUpsampling *rows, uint8_t *out);
void fl_jpeg_to_rgb_avx2(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count);

size_t fl_jpeg_unstuff_avx512(const uint8_t **in, const uint8_t *stop, uint8_t *out);
void fl_jpeg_inverse_dct_8_avx512(const FlJpegBlockRow *row);
void fl_jpeg_upsample_avx512(const FlJpegUpsampling *rows, uint8_t *out);
void fl_jpeg_to_rgb_avx512(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count);

#endif
