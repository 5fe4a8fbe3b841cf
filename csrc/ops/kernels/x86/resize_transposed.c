#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

enum { BAND = 64 }; /* This many rows are transposed at once. */

/* Interleaving the two halves of a list of vectors, once for each bit of its length, transposes
 * the square in each 128-bit lane. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE void transpose_lanes(__m256i *vectors, int depth)
{
    const int side = 16 / depth;
#pragma GCC unroll 4
    for (int bit = 1; bit < side; bit *= 2) {
        __m256i mixed[16];
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; i++) {
            __m256i a = vectors[i], b = vectors[i + side / 2];
            mixed[2 * i] = depth == 1 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpacklo_epi32(a, b);
            mixed[2 * i + 1] =
                depth == 1 ? _mm256_unpackhi_epi8(a, b) : _mm256_unpackhi_epi32(a, b);
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            vectors[i] = mixed[i];
    }
}

FL_TARGET_AVX2 static FL_ALWAYS_INLINE void transpose_at(const FlImage *source,
                                                         const FlImage *result, int depth)
{
    const int side = 16 / depth;
    int width = source->width;
    ptrdiff_t stride = result->stride, ahead = 2 * side * source->stride;
    for (int y = 0; y < source->height; y += 2 * side) {
        const uint8_t *rows[32];
        for (int i = 0; i < 2 * side; i++)
            rows[i] = fl_image_row(source, 0, fl_min(y + i, source->height - 1));
        for (int x = 0; x < width; x += side) {
            /* Too many rows are read at once for the processor to foresee, so each step asks for a
             * share of the next ones. An address beyond the image does no harm. */
            for (int i = 0; i < side / 2; i++)
                __builtin_prefetch(rows[x / side % 4 * (side / 2) + i] + x * depth + ahead, 0, 2);
            __m256i vectors[16];
#pragma GCC unroll 16
            for (int i = 0; i < side; i++)
                vectors[i] = _mm256_loadu2_m128i((const __m128i *)(rows[side + i] + x * depth),
                                                 (const __m128i *)(rows[i] + x * depth));
            transpose_lanes(vectors, depth);
            uint8_t *out = result->plane[0] + x * stride + y * depth;
#pragma GCC unroll 16
            for (int i = 0; i < side; i++)
                if (x + i < width)
                    _mm256_store_si256((__m256i *)(out + i * stride), vectors[i]);
        }
    }
}

/* Transposes the first plane into the rows of a fresh image. */
FL_TARGET_AVX2 static void transpose(const FlImage *source, const FlImage *result)
{
    if (source->depth == 1)
        transpose_at(source, result, 1);
    else
        transpose_at(source, result, 4);
}

static FlImage band_of(const FlImage *image, int channel, int y)
{
    FlImage band = *image;
    band.plane[0] = fl_image_row(image, channel, y);
    band.height = fl_min(BAND, image->height - y);
    band.channels = 1;
    return band;
}

bool fl_resize_transposed(FlDownKernel *down, const FlTaps *taps, const void *weights,
                          const FlImage *source, const FlImage *result, FlArena *arena)
{
    FlImage turned, resized;
    if (!fl_image_alloc(&turned, arena, BAND, source->width, 1, source->depth) ||
        !fl_image_alloc(&resized, arena, BAND, result->width, 1, result->depth))
        return false;
    for (int c = 0; c < source->channels; c++) {
        for (int y = 0; y < source->height; y += BAND) {
            FlImage in = band_of(source, c, y), out = band_of(result, c, y);
            turned.width = resized.width = in.height;
            transpose(&in, &turned);
            down(taps, weights, &turned, &resized);
            transpose(&resized, &out);
        }
    }
    return true;
}
#endif
