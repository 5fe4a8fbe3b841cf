/* Implements the passes with float32 weights. They round each sum as plain C does. */
#include "ops/kernels/resize_passes.h"

#if FL_X86
#include <immintrin.h>

enum { VECTORS = 4, STEP = 8 * VECTORS };

FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m256 load_values(const uint8_t *row, int x, int depth)
{
    if (depth == 4)
        return _mm256_loadu_ps((const float *)row + x);
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(row + x))));
}

FL_TARGET_AVX2 static FL_ALWAYS_INLINE __m256i round_to_levels(const __m256 sums[VECTORS])
{
    __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(sums[0]), _mm256_cvtps_epi32(sums[1]));
    __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(sums[2]), _mm256_cvtps_epi32(sums[3]));
    return _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high),
                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* Computes `vectors` times eight outputs from column `x` on. */
FL_TARGET_AVX2 static FL_ALWAYS_INLINE void blend(FlTapRun run, size_t count, const float *weights,
                                                  const uint8_t *in, ptrdiff_t stride, int in_depth,
                                                  uint8_t *out, int out_depth, int x, int vectors)
{
    __m256 sums[VECTORS];
    for (int i = 0; i < VECTORS; i++)
        sums[i] = _mm256_set1_ps(-0.0f);
    in += run.start * stride;
    for (int t = run.start; t < run.fused; t++, in += stride) {
        __m256 weight = _mm256_set1_ps(weights[t * count]);
        for (int i = 0; i < vectors; i++)
            sums[i] =
                _mm256_add_ps(sums[i], _mm256_mul_ps(load_values(in, x + 8 * i, in_depth), weight));
    }
    for (int t = run.fused; t < run.end; t++, in += stride) {
        __m256 weight = _mm256_set1_ps(weights[t * count]);
        for (int i = 0; i < vectors; i++)
            sums[i] = _mm256_fmadd_ps(load_values(in, x + 8 * i, in_depth), weight, sums[i]);
    }
    if (out_depth == 1)
        _mm256_store_si256((__m256i *)(out + x), round_to_levels(sums));
    else
        for (int i = 0; i < vectors; i++)
            _mm256_store_ps((float *)out + x + 8 * i, sums[i]);
}

FL_TARGET_AVX2 static FL_ALWAYS_INLINE void down_between(FlTaps taps, const float *weights,
                                                         FlImage source, int in_depth,
                                                         FlImage result, int out_depth)
{
    for (int c = 0; c < source.channels; c++) {
        for (int y = 0; y < taps.count; y++) {
            const uint8_t *in = fl_image_row(&source, c, taps.first[y]);
            uint8_t *out = fl_image_row(&result, c, y);
            int x = 0;
            /* A whole step of float32 would reach beyond the slack of a shorter rest. */
            for (; x + STEP / 2 < result.width; x += STEP)
                blend(taps.runs[y], taps.count, weights + y, in, source.stride, in_depth, out,
                      out_depth, x, VECTORS);
            if (x < result.width)
                blend(taps.runs[y], taps.count, weights + y, in, source.stride, in_depth, out,
                      out_depth, x, VECTORS / 2);
        }
    }
}

FL_TARGET_AVX2 static void down(const FlTaps *taps, const void *weights, const FlImage *source,
                                const FlImage *result)
{
    if (source->depth == 1)
        down_between(*taps, weights, *source, 1, *result, 4);
    else if (result->depth == 1)
        down_between(*taps, weights, *source, 4, *result, 1);
    else
        down_between(*taps, weights, *source, 4, *result, 4);
}

bool fl_resize_across_real_avx2(const FlTaps *taps, const FlImage *source, const FlImage *result,
                                FlArena *arena)
{
    return fl_resize_transposed(down, taps, taps->real, source, result, arena);
}

bool fl_resize_down_real_avx2(const FlTaps *taps, const FlImage *source, const FlImage *result,
                              FlArena *arena)
{
    (void)arena;
    down(taps, taps->real, source, result);
    return true;
}
#endif
