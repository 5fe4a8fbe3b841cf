#include "ops/kernels/rows_kernels.h"

#if FL_X86
#include <immintrin.h>

#define KERNEL FL_TARGET_AVX2 static FL_ALWAYS_INLINE

FL_TARGET_AVX2 static void reverse(const void *in, int count, int size, void *out)
{
    __m128i in_lane = size == 1 ? _mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
                                : _mm_set_epi32(0x03020100, 0x07060504, 0x0b0a0908, 0x0f0e0d0c);
    __m256i backwards = _mm256_broadcastsi128_si256(in_lane);
    const uint8_t *end = (const uint8_t *)in + count * size;
    for (int i = 0; i < count * size; i += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(end - i - 32));
        bytes = _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(1, 0, 3, 2));
        _mm256_storeu_si256((__m256i *)((uint8_t *)out + i), _mm256_shuffle_epi8(bytes, backwards));
    }
}

FL_TARGET_AVX2 static void arrange(const void *values, int size, FlRowTable *table)
{
    const uint8_t *levels = values;
    if (size == 1)
        for (int i = 0; i < 256; i++)
            table->bytes[0][i] = i % 128 < 16 ? levels[i] : levels[i] ^ levels[i - 16];
    else if (size == 2)
        for (int i = 0; i < 256; i++)
            table->words[i] = ((const uint16_t *)values)[i];
    else
        memcpy(table->words, values, sizeof table->words);
}

/* vpshufb gives zero once the index has counted down below zero. So a level meets the table's
 * sixteens up to its own, and each of those is stored as its difference from the one before. */
KERNEL __m256i look_up_bytes(const uint8_t *in, const FlRowTable *table)
{
    const __m128i *sixteens = (const __m128i *)table->bytes[0];
    __m256i levels = _mm256_loadu_si256((const __m256i *)in);
    __m256i index = _mm256_and_si256(levels, _mm256_set1_epi8(127)), halves[2] = {0};
    for (int i = 0; i < 8; i++) {
        for (int half = 0; half < 2; half++) {
            __m256i sixteen = _mm256_broadcastsi128_si256(sixteens[8 * half + i]);
            halves[half] = _mm256_xor_si256(halves[half], _mm256_shuffle_epi8(sixteen, index));
        }
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
    }
    return _mm256_blendv_epi8(halves[0], halves[1], levels);
}

/* This avoids vpgatherdd, which at best is as fast, and is far slower with the Downfall
 * microcode. */
KERNEL __m256i look_up_words(const uint8_t *in, const FlRowTable *table)
{
#define WORD(i) _mm256_set1_epi32(table->words[in[i]])
#define TWO_WORDS(i) _mm256_blend_epi32(WORD(i), WORD((i) + 1), 0xaa)
    return _mm256_blend_epi32(_mm256_blend_epi32(TWO_WORDS(0), TWO_WORDS(2), 0xcc),
                              _mm256_blend_epi32(TWO_WORDS(4), TWO_WORDS(6), 0xcc), 0xf0);
}

KERNEL __m256i pack_words(__m256i first, __m256i second)
{
    return _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), _MM_SHUFFLE(3, 1, 2, 0));
}

FL_TARGET_AVX2 static void look_up(const uint8_t *in, int count, const FlRowTable *table, int size,
                                   void *out)
{
    __m256i *next = out;
    const uint8_t *end = in + count;
    if (size == 1)
        for (; in < end; in += 32)
            _mm256_storeu_si256(next++, look_up_bytes(in, table));
    else if (size == 2)
        for (; in < end; in += 16)
            _mm256_storeu_si256(next++,
                                pack_words(look_up_words(in, table), look_up_words(in + 8, table)));
    else
        for (; in < end; in += 8)
            _mm256_storeu_si256(next++, look_up_words(in, table));
}

KERNEL __m128i to_float16(__m256 values)
{
    /* The instruction would keep a NaN's payload, which fl_to_float16 drops. */
    __m256 is_nan = _mm256_cmp_ps(values, values, _CMP_UNORD_Q);
    __m256 payload = _mm256_and_ps(is_nan, (__m256)_mm256_set1_epi32(0x3fffff));
    __m256 quiet = _mm256_and_ps(is_nan, (__m256)_mm256_set1_epi32(0x400000));
    return _mm256_cvtps_ph(_mm256_or_ps(_mm256_andnot_ps(payload, values), quiet),
                           _MM_FROUND_TO_NEAREST_INT);
}

KERNEL __m256i to_bfloat16(__m256 values)
{
    __m256i bits = (__m256i)values;
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    bits = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
    return _mm256_blendv_epi8(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(0x7fc0),
                              (__m256i)_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

FL_TARGET_AVX2 void fl_narrow_row_avx2(const float *in, int count, FlDType dtype, uint16_t *out)
{
    for (int i = 0; i < count; i += 16) {
        __m256 first = _mm256_loadu_ps(in + i), second = _mm256_loadu_ps(in + i + 8);
        __m256i halves = dtype == FL_FLOAT16
                             ? _mm256_setr_m128i(to_float16(first), to_float16(second))
                             : pack_words(to_bfloat16(first), to_bfloat16(second));
        _mm256_storeu_si256((__m256i *)(out + i), halves);
    }
}

FL_TARGET_AVX2 static void interleave(const void *const in[3], int count, int size, void *out)
{
    fl_interleave(in, count, size, out);
}

FL_TARGET_AVX2 static void stream(const void *in, size_t size, void *out)
{
    for (size_t i = 0; i < size / 32; i++)
        _mm256_stream_si256((__m256i *)out + i, _mm256_loadu_si256((const __m256i *)in + i));
}

void fl_fence_streams(void)
{
    _mm_sfence();
}

const FlRowKernels fl_row_kernels_avx2 = {reverse,    arrange, look_up,         fl_narrow_row_avx2,
                                          interleave, stream,  fl_fence_streams};
#endif
