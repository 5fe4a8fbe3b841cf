/* Declares the decoder's loops over bytes and samples. Each buffer needs FL_JPEG_ROW_SLACK bytes
 * after it that may be read and, in an output, overwritten. Where a function says so, FL_SLACK
 * bytes are enough. */
#ifndef FL_CODEC_JPEG_KERNELS_H
#define FL_CODEC_JPEG_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

enum { FL_JPEG_ROW_SLACK = 128 };

/* Describes regular blocks that lie side by side in the image. They come in pairs, as luma does in
 * an MCU. */
typedef struct FlJpegBlockRow {
    const int16_t *blocks;
    ptrdiff_t second, next_pair; /* These count coefficients from a pair's first block. */
    int pairs;
    const int16_t *quantiser; /* It is laid out like a block. */
    uint8_t *samples;
    ptrdiff_t stride;
} FlJpegBlockRow;

/* Doubles a row's width by libjpeg's triangle filter, blending in a quarter of another row. */
typedef struct FlJpegUpsampling {
    const uint8_t *near, *far; /* These are read from -1 to `count`. */
    int count;
    int even_bias, odd_bias; /* These are in sixteenths, for rounding. */
} FlJpegUpsampling;

typedef struct FlJpegKernels {
    /* Copies from `*in`, dropping the zero after each 0xff, until it is at or after `stop` or at a
     * marker. Returns the bytes made. `*stop` is in the file; FL_SLACK is enough. */
    size_t (*unstuff)(const uint8_t **in, const uint8_t *stop, uint8_t *out);
    /* Function i makes 2^i by 2^i samples from each block, and writes nothing else. */
    void (*inverse_dct[4])(const FlJpegBlockRow *row);
    void (*upsample)(const FlJpegUpsampling *rows, uint8_t *out);
    /* Touches the rows up to the next multiple of FL_SLACK. */
    void (*to_rgb)(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count);
} FlJpegKernels;

const FlJpegKernels *fl_jpeg_kernels(void);

/* libjpeg's colour weights, in 16 fractional bits. */
enum {
    FL_JPEG_CR_TO_RED = 91881,
    FL_JPEG_CB_TO_GREEN = -22554,
    FL_JPEG_CR_TO_GREEN = -46802,
    FL_JPEG_CB_TO_BLUE = 116130,
};

#endif
