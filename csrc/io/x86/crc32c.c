/* A CRC is linear: a value moves n bits on through the data when it is multiplied by x^n. With bits
 * in reverse order, a carry-less product brings one factor of x of its own, and the CRC instruction
 * that reduces it 32 more; the constants leave those out. */
#include "io/crc32c_kernels.h"

#if FL_X86
#include <immintrin.h>
#include <string.h>

#define WITH_CRC __attribute__((target("sse4.2")))
#define WITH_PRODUCTS __attribute__((target("sse4.2,pclmul")))
#define WITH_WIDE_PRODUCTS __attribute__((target("sse4.2,pclmul,avx512f,vpclmulqdq")))

enum { LANE = 1024, VECTOR = 64, VECTORS = 4, ROW = VECTOR * VECTORS };

static uint32_t over_lane, low_over_row, high_over_row;

__attribute__((constructor)) static void make_constants(void)
{
    const uint32_t one = UINT32_C(1) << 31;
    over_lane = fl_crc32c_shift(one, 8 * LANE - 33);
    high_over_row = fl_crc32c_shift(one, 8 * ROW - 33);
    low_over_row = fl_crc32c_shift(high_over_row, 64);
}

WITH_CRC static FL_ALWAYS_INLINE uint64_t add_word(uint64_t crc, const uint8_t *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return _mm_crc32_u64(crc, word);
}

WITH_CRC static uint32_t one_lane(uint32_t crc, const uint8_t *data, size_t size)
{
    for (; size >= 8; data += 8, size -= 8)
        crc = (uint32_t)add_word(crc, data);
    for (size_t i = 0; i < size; i++)
        crc = _mm_crc32_u8(crc, data[i]);
    return crc;
}

WITH_PRODUCTS static FL_ALWAYS_INLINE uint64_t skip_lane(uint64_t crc)
{
    __m128i product =
        _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)crc), _mm_cvtsi64_si128(over_lane), 0);
    return _mm_crc32_u64(0, (uint64_t)_mm_cvtsi128_si64(product));
}

/* The instruction takes three cycles, and one can start in each. */
WITH_PRODUCTS static uint32_t three_lanes(uint32_t crc, const uint8_t *data, size_t size)
{
    for (; size >= 3 * LANE; data += 3 * LANE, size -= 3 * LANE) {
        uint64_t first = crc, second = 0, third = 0;
        for (const uint8_t *at = data; at < data + LANE; at += 8) {
            first = add_word(first, at);
            second = add_word(second, at + LANE);
            third = add_word(third, at + 2 * LANE);
        }
        crc = (uint32_t)(skip_lane(skip_lane(first) ^ second) ^ third);
    }
    return one_lane(crc, data, size);
}

/* Folds each row onto the next, which leaves one row with the same CRC as all of them. */
WITH_WIDE_PRODUCTS static uint32_t fold_rows(uint32_t crc, const uint8_t *data, size_t rows)
{
    enum { XOR_OF_THREE = 0x96 };
    __m512i factors = _mm512_broadcast_i32x4(_mm_set_epi64x(high_over_row, low_over_row));
    __m512i row[VECTORS];
    for (int i = 0; i < VECTORS; i++)
        row[i] = _mm512_loadu_si512(data + i * VECTOR);
    row[0] = _mm512_xor_si512(row[0], _mm512_maskz_set1_epi32(1, (int)crc));
    for (const uint8_t *at = data + ROW; at < data + rows * ROW; at += ROW)
        for (int i = 0; i < VECTORS; i++)
            row[i] = _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(row[i], factors, 0x00),
                                               _mm512_clmulepi64_epi128(row[i], factors, 0x11),
                                               _mm512_loadu_si512(at + i * VECTOR), XOR_OF_THREE);
    uint8_t folded[ROW];
    for (int i = 0; i < VECTORS; i++)
        _mm512_storeu_si512(folded + i * VECTOR, row[i]);
    return one_lane(0, folded, ROW);
}

/* The levels do not promise carry-less products, which a virtual machine may hide. */

uint32_t fl_crc32c_avx2(uint32_t crc, const uint8_t *data, size_t size)
{
    return (__builtin_cpu_supports("pclmul") ? three_lanes : one_lane)(crc, data, size);
}

uint32_t fl_crc32c_avx512(uint32_t crc, const uint8_t *data, size_t size)
{
    size_t rows = size / ROW;
    if (rows < 2 || !__builtin_cpu_supports("vpclmulqdq"))
        return fl_crc32c_avx2(crc, data, size);
    return one_lane(fold_rows(crc, data, rows), data + rows * ROW, size % ROW);
}

#endif
