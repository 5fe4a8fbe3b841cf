#include "ops/kernels/rows_kernels.h"

#if FL_X86
#include <immintrin.h>

#define KERNEL FL_TARGET_AVX512 static FL_ALWAYS_INLINE

/* Returns the bytes 0 to 63. */
KERNEL __m512i byte_numbers(void)
{
    return _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928,
                            0x2726252423222120, 0x1f1e1d1c1b1a1918, 0x1716151413121110,
                            0x0f0e0d0c0b0a0908, 0x0706050403020100);
}

FL_TARGET_AVX512 static void reverse(const void *in, int count, int size, void *out)
{
    __m512i backwards = _mm512_xor_si512(byte_numbers(), _mm512_set1_epi8(64 - size));
    const uint8_t *end = (const uint8_t *)in + count * size;
    for (int i = 0; i < count * size; i += 64)
        _mm512_storeu_si512((uint8_t *)out + i,
                            _mm512_permutexvar_epi8(backwards, _mm512_loadu_si512(end - i - 64)));
}

/* Each byte of the values gets its own table, which four registers hold. */
KERNEL void arrange_sized(const uint8_t *restrict values, int size, FlRowTable *restrict table)
{
    for (int i = 0; i < 256; i++)
        for (int byte = 0; byte < size; byte++)
            table->bytes[byte][i] = values[i * size + byte];
}

FL_TARGET_AVX512 static void arrange(const void *values, int size, FlRowTable *table)
{
    if (size == 1)
        arrange_sized(values, 1, table);
    else if (size == 2)
        arrange_sized(values, 2, table);
    else
        arrange_sized(values, 4, table);
}

/* Unpacking works within 128-bit lanes; levels put in this order come out of it in sequence. */
KERNEL __m512i before_unpacking(__m512i levels, int size)
{
    if (size == 2)
        return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), levels);
    if (size == 4)
        return _mm512_permutexvar_epi32(
            _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), levels);
    return levels;
}

/* Takes a vector for each byte of 64 values, and gives the values. */
KERNEL void unpack(__m512i vectors[4], int size)
{
    for (int round = 1; round < size; round *= 2) {
        __m512i mixed[4];
        for (int i = 0; i < size / 2; i++) {
            mixed[2 * i] = _mm512_unpacklo_epi8(vectors[i], vectors[i + size / 2]);
            mixed[2 * i + 1] = _mm512_unpackhi_epi8(vectors[i], vectors[i + size / 2]);
        }
        for (int i = 0; i < size; i++)
            vectors[i] = mixed[i];
    }
}

KERNEL void look_up_sized(const uint8_t *in, int count, const FlRowTable *restrict table, int size,
                          uint8_t *restrict out)
{
    for (int x = 0; x < count; x += 64) {
        __m512i levels = before_unpacking(_mm512_loadu_si512(in + x), size), vectors[4];
        __mmask64 upper = _mm512_movepi8_mask(levels);
        for (int byte = 0; byte < size; byte++) {
            const __m512i *quarters = (const __m512i *)table->bytes[byte];
            /* The first leaves the upper levels in place, as indexes for the second. */
            __m512i lower =
                _mm512_mask2_permutex2var_epi8(quarters[0], levels, ~upper, quarters[1]);
            vectors[byte] = _mm512_mask2_permutex2var_epi8(quarters[2], lower, upper, quarters[3]);
        }
        unpack(vectors, size);
        for (int i = 0; i < size; i++)
            if (x + i * 64 / size < count)
                _mm512_storeu_si512(out + x * size + 64 * i, vectors[i]);
    }
}

FL_TARGET_AVX512 static void look_up(const uint8_t *in, int count, const FlRowTable *table,
                                     int size, void *out)
{
    if (size == 1)
        look_up_sized(in, count, table, 1, out);
    else if (size == 2)
        look_up_sized(in, count, table, 2, out);
    else
        look_up_sized(in, count, table, 4, out);
}

FL_TARGET_AVX512 static void interleave(const void *const in[3], int count, int size, void *out)
{
    fl_interleave(in, count, size, out);
}

FL_TARGET_AVX512 static void stream(const void *in, size_t size, void *out)
{
    for (size_t i = 0; i < size / 64; i++)
        _mm512_stream_si512((__m512i *)out + i, _mm512_loadu_si512((const uint8_t *)in + 64 * i));
}

const FlRowKernels fl_row_kernels_avx512 = {
    reverse, arrange, look_up, fl_narrow_row_avx2, interleave, stream, fl_fence_streams};
#endif
