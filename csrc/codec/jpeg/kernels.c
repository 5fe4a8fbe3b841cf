#include "codec/jpeg/kernels.h"

#include <string.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"
#if FL_X86
#include "codec/jpeg/x86/kernels.h"
#elif FL_ARM
#include "codec/jpeg/arm/kernels.h"
#endif

#define S FL_JPEG_SLOT
const uint8_t fl_jpeg_slots[64] = {
    S(0, 0), S(0, 1), S(1, 0), S(2, 0), S(1, 1), S(0, 2), S(0, 3), S(1, 2), S(2, 1), S(3, 0),
    S(4, 0), S(3, 1), S(2, 2), S(1, 3), S(0, 4), S(0, 5), S(1, 4), S(2, 3), S(3, 2), S(4, 1),
    S(5, 0), S(6, 0), S(5, 1), S(4, 2), S(3, 3), S(2, 4), S(1, 5), S(0, 6), S(0, 7), S(1, 6),
    S(2, 5), S(3, 4), S(4, 3), S(5, 2), S(6, 1), S(7, 0), S(7, 1), S(6, 2), S(5, 3), S(4, 4),
    S(3, 5), S(2, 6), S(1, 7), S(2, 7), S(3, 6), S(4, 5), S(5, 4), S(6, 3), S(7, 2), S(7, 3),
    S(6, 4), S(5, 5), S(4, 6), S(3, 7), S(4, 7), S(5, 6), S(6, 5), S(7, 4), S(7, 5), S(6, 6),
    S(5, 7), S(6, 7), S(7, 6), S(7, 7),
};
#undef S

static size_t unstuff(const uint8_t **source, const uint8_t *stop, uint8_t *out)
{
    const uint8_t *in = *source;
    size_t made = 0;
    while (in < stop) {
        const uint8_t *special = memchr(in, 0xff, stop - in);
        size_t plain = (special ? special : stop) - in;
        memcpy(out + made, in, plain);
        made += plain;
        in += plain;
        if (!special || in[1] != 0)
            break;
        out[made++] = 0xff;
        in += 2;
    }
    *source = in;
    return made;
}

/* With UBSan's checks on pointer arithmetic in these nested loops, clang 14 needs many minutes. */
#define NESTED_LOOPS static FL_ALWAYS_INLINE __attribute__((no_sanitize("pointer-overflow")))

/* The loops over lanes below must not be unrolled, or compilers no longer vectorise them. */

/* Makes one pass over eight columns at once. Sums are unsigned because a damaged index can bring
 * irregular blocks here. */
NESTED_LOOPS void transform(int16_t in[8][8], int16_t out[8][8], const FlJpegWeights *weights,
                            int size, int shift)
{
#pragma GCC unroll 1
    for (int lane = 0; lane < 8; lane++) {
        for (int i = 0; i < size / 2; i++) {
            uint32_t even = 1u << (shift - 1), odd = 0;
            for (int rank = 0; rank < 4; rank++) {
                even += (uint32_t)(in[rank][lane] * weights[i][rank]);
                odd += (uint32_t)(in[rank + 4][lane] * weights[i][rank + 4]);
            }
            out[i][lane] = (int16_t)((int32_t)(even + odd) >> shift);
            out[size - 1 - i][lane] = (int16_t)((int32_t)(even - odd) >> shift);
        }
    }
}

/* Gives centred samples, not yet clamped, by column and row. */
NESTED_LOOPS void transform_block(const int16_t *terms, int16_t samples[8][8], int size)
{
    const FlJpegWeights *weights = size == 8   ? fl_jpeg_weights_8
                                   : size == 4 ? fl_jpeg_weights_4
                                               : fl_jpeg_weights_2;
    int halvings = 3 - __builtin_ctz(size);
    int16_t in[8][8], rows[8][8] = {0};
    for (int pair = 0; pair < 4; pair++) {
#pragma GCC unroll 1
        for (int lane = 0; lane < 8; lane++) {
            in[2 * pair][lane] = terms[16 * pair + 2 * lane];
            in[2 * pair + 1][lane] = terms[16 * pair + 2 * lane + 1];
        }
    }
    transform(in, rows, weights, size, FL_JPEG_COLUMN_SHIFT + halvings);
#pragma GCC unroll 1
    for (int lane = 0; lane < 8; lane++) {
        for (int rank = 0; rank < 8; rank++)
            in[rank][lane] = rows[lane][rank];
    }
    transform(in, samples, weights, size, FL_JPEG_ROW_SHIFT + halvings);
}

bool fl_jpeg_samples_are_regular(const int16_t *terms)
{
    /* This is far more than 8-bit samples give, and up to it the first pass cannot overflow. */
    enum { MAX_SQUARES = 2800 * 2800 };
    int squares = 0;
    for (int i = 0; i < 64; i++)
        squares += terms[i] * terms[i];
    if (squares > MAX_SQUARES)
        return false;
    if (fl_jpeg_squares_are_regular(terms[0], squares - terms[0] * terms[0]))
        return true;
    int16_t samples[8][8];
    transform_block(terms, samples, 8);
    int irregular = 0;
    for (int x = 0; x < 8; x++) {
        for (int y = 0; y < 8; y++)
            irregular |= samples[x][y] > FL_JPEG_MAX_SAMPLE || samples[x][y] < -FL_JPEG_MAX_SAMPLE;
    }
    return !irregular;
}

static FL_ALWAYS_INLINE const int16_t *block_of(const FlJpegBlockRow *row, int i)
{
    return row->blocks + i / 2 * row->next_pair + i % 2 * row->second;
}

/* It works in 16 bits, so that compilers vectorise it. */
static FL_ALWAYS_INLINE uint8_t to_level(int16_t value)
{
    value = (int16_t)(value < 0 ? 0 : value);
    return (uint8_t)(value > 255 ? 255 : value);
}

NESTED_LOOPS void inverse_dct(const FlJpegBlockRow *row, int size)
{
    for (int i = 0; i < 2 * row->pairs; i++) {
        const int16_t *block = block_of(row, i);
        int16_t terms[64], samples[8][8], by_row[64];
        uint8_t levels[64];
        for (int slot = 0; slot < 64; slot++)
            terms[slot] = (int16_t)(block[slot] * row->quantiser[slot]);
        transform_block(terms, samples, size);
#pragma GCC unroll 1
        for (int lane = 0; lane < 8; lane++) {
            for (int x = 0; x < size; x++)
                by_row[lane * size + x] = samples[x][lane];
        }
        for (int j = 0; j < 8 * size; j++)
            levels[j] = to_level((int16_t)(by_row[j] + 128));
        for (int y = 0; y < size; y++)
            memcpy(row->samples + y * row->stride + i * size, levels + y * size, size);
    }
}

static void inverse_dct_1(const FlJpegBlockRow *row)
{
    FlJpegBlockRow local = *row; /* The stores cannot alias this copy. */
    int quantiser = local.quantiser[0];
    for (int i = 0; i < 2 * local.pairs; i++) {
        int sample = (*block_of(&local, i) * quantiser + 4) >> 3;
        local.samples[i] = (uint8_t)fl_clamp(sample + 128, 0, 255);
    }
}

static void inverse_dct_2(const FlJpegBlockRow *row)
{
    inverse_dct(row, 2);
}

static void inverse_dct_4(const FlJpegBlockRow *row)
{
    inverse_dct(row, 4);
}

static void inverse_dct_8(const FlJpegBlockRow *row)
{
    inverse_dct(row, 8);
}

static void upsample(const FlJpegUpsampling *rows, uint8_t *restrict out)
{
    const uint8_t *near = rows->near, *far = rows->far;
    uint8_t even_bias = rows->even_bias, odd_bias = rows->odd_bias;
    for (ptrdiff_t i = 0, count = rows->count; i < count; i++) {
        int middle = 3 * (3 * near[i] + far[i]);
        out[2 * i] = (uint8_t)((middle + 3 * near[i - 1] + far[i - 1] + even_bias) >> 4);
        out[2 * i + 1] = (uint8_t)((middle + 3 * near[i + 1] + far[i + 1] + odd_bias) >> 4);
    }
}

/* Returns the product with what is left of a weight after the nearest whole multiple of 65536. */
static FL_ALWAYS_INLINE int fraction(int16_t chroma, int weight)
{
    return chroma * (int16_t)weight;
}

static FL_ALWAYS_INLINE uint8_t add_chroma(int whole, int fractions)
{
    return to_level((int16_t)(whole + (int16_t)((fractions + (1 << 15)) >> 16)));
}

static void convert_row(const uint8_t *const ycbcr[3], uint8_t *restrict red,
                        uint8_t *restrict green, uint8_t *restrict blue, int count)
{
    const uint8_t *luma = ycbcr[0], *cb_row = ycbcr[1], *cr_row = ycbcr[2];
    for (int x = 0; x < count; x++) {
        int16_t cb = (int16_t)(cb_row[x] - 128), cr = (int16_t)(cr_row[x] - 128);
        red[x] = add_chroma(luma[x] + cr, fraction(cr, FL_JPEG_CR_TO_RED));
        green[x] = add_chroma(luma[x] - cr, fraction(cb, FL_JPEG_CB_TO_GREEN) +
                                                fraction(cr, FL_JPEG_CR_TO_GREEN));
        blue[x] = add_chroma(luma[x] + 2 * cb, fraction(cb, FL_JPEG_CB_TO_BLUE));
    }
}

static void to_rgb(const uint8_t *const ycbcr[3], uint8_t *const rgb[3], int count)
{
    convert_row(ycbcr, rgb[0], rgb[1], rgb[2], count);
}

const FlJpegKernels *fl_jpeg_kernels(void)
{
    static const FlJpegKernels by_level[FL_CPU_LEVELS] = {
        [FL_CPU_C] = {unstuff,
                      {inverse_dct_1, inverse_dct_2, inverse_dct_4, inverse_dct_8},
                      upsample,
                      to_rgb},
#if FL_X86
        [FL_CPU_AVX2] = {fl_jpeg_unstuff_avx2,
                         {inverse_dct_1, fl_jpeg_inverse_dct_2_avx2, fl_jpeg_inverse_dct_4_avx2,
                          fl_jpeg_inverse_dct_8_avx2},
                         fl_jpeg_upsample_avx2,
                         fl_jpeg_to_rgb_avx2},
        [FL_CPU_AVX512] = {fl_jpeg_unstuff_avx512,
                           {inverse_dct_1, fl_jpeg_inverse_dct_2_avx2, fl_jpeg_inverse_dct_4_avx2,
                            fl_jpeg_inverse_dct_8_avx512},
                           fl_jpeg_upsample_avx512,
                           fl_jpeg_to_rgb_avx512},
#elif FL_ARM
        [FL_CPU_NEON] = {unstuff,
                         {inverse_dct_1, fl_jpeg_inverse_dct_2_neon, fl_jpeg_inverse_dct_4_neon,
                          fl_jpeg_inverse_dct_8_neon},
                         fl_jpeg_upsample_neon,
                         fl_jpeg_to_rgb_neon},
#endif
    };
    return &by_level[fl_cpu_level()];
}
