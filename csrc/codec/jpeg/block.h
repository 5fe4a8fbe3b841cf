/* Defines how a block's 64 coefficients lie in memory, and the inverse DCT that they are meant
 * for. */
#ifndef FL_CODEC_JPEG_BLOCK_H
#define FL_CODEC_JPEG_BLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Rows 0 and 4 are interleaved, then 2 and 6, 1 and 3, 5 and 7: the pairs that the first pass
 * multiplies and adds in one instruction. In each, the columns go 0, 4, 2, 6, 1, 3, 5, 7, which
 * leaves the same pairs side by side for the second pass. */
#define FL_JPEG_RANK(i) (0x73615240 >> 4 * (i) & 7)
#define FL_JPEG_SLOT(row, column)                                                                  \
    (FL_JPEG_RANK(row) / 2 * 16 + FL_JPEG_RANK(column) * 2 + FL_JPEG_RANK(row) % 2)

/* Maps a coefficient's position in zigzag order to its slot in a block. */
extern const uint8_t fl_jpeg_slots[64];

/* libjpeg's accurate transforms round only at the end of a pass, so a pass is a product with an
 * integer matrix. Of `size` outputs, number i is even + odd and number size - 1 - i is even - odd,
 * where even comes from inputs 0, 4, 2, 6 and odd from 1, 3, 5, 7. Row i has those weights. */
typedef int32_t FlJpegWeights[8];
static const FlJpegWeights fl_jpeg_weights_8[4] = {
    {8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
    {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
    {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
    {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363},
};
static const FlJpegWeights fl_jpeg_weights_4[2] = {
    {16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
    {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730},
};
static const FlJpegWeights fl_jpeg_weights_2[1] = {{32768, 0, 0, 0, 29692, -10426, 6967, -5906}};

/* The passes over columns and over rows drop this many bits, and one more for each halving of
 * size. */
enum { FL_JPEG_COLUMN_SHIFT = 11, FL_JPEG_ROW_SHIFT = 18 };

/* A block is regular if no dequantised coefficient, and no centred sample before it is clamped,
 * exceeds these. Then nothing overflows 16 bits, in our kernels or in libjpeg-turbo's, and its C
 * code, which wraps samples beyond ±512, agrees with its vector code, which saturates. */
enum { FL_JPEG_MAX_COEFFICIENT = 2047, FL_JPEG_MAX_SAMPLE = 500 };

/* No sample is further from zero than an eighth of the DC term plus 0.2405 times the sum of the
 * AC terms. The limit also keeps each term within FL_JPEG_MAX_COEFFICIENT. */
static inline bool fl_jpeg_is_surely_regular(int dc_term, uint64_t ac_terms)
{
    uint64_t dc_size = abs(dc_term);
    return dc_size <= FL_JPEG_MAX_COEFFICIENT && dc_size + 2 * ac_terms <= 8 * FL_JPEG_MAX_SAMPLE;
}

/* The transform keeps the sum of squares, so the AC terms move no sample by more than the root of
 * theirs. The margin is for rounding. */
static inline bool fl_jpeg_squares_are_regular(int dc_term, uint64_t ac_squares)
{
    enum { MARGIN = 4 };
    uint64_t dc_size = abs(dc_term), room = FL_JPEG_MAX_SAMPLE - MARGIN - dc_size / 8;
    return dc_size <= FL_JPEG_MAX_COEFFICIENT && ac_squares <= room * room;
}

/* Returns whether all of a block's samples are within FL_JPEG_MAX_SAMPLE. `terms` are its
 * dequantised coefficients, which must be within FL_JPEG_MAX_COEFFICIENT. */
bool fl_jpeg_samples_are_regular(const int16_t *terms);

#endif
