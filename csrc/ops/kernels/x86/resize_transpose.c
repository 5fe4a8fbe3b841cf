#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

#include "base/numeric.h"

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

FL_TARGET_AVX2 void fl_resize_transpose(const FlImage *source, const FlImage *result)
{
    if (source->depth == 1)
        transpose_at(source, result, 1);
    else
        transpose_at(source, result, 4);
}
#endif
