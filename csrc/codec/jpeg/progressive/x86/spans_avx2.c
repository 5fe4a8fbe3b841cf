/* Compiles the span decoders again, with BMI2's shifts, and corrects a whole block at once. */
#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#include "codec/jpeg/progressive/spans_body.h"

#define KERNEL static FL_ALWAYS_INLINE FL_TARGET_AVX2

/* These are the zigzag positions of a block's slots. In each half, the second and third eight have
 * changed places, which unpacking undoes. */
#define EACH_POSITION(F)                                                                           \
    F(0), F(10), F(14), F(39), F(5), F(23), F(27), F(52), F(3), F(21), F(25), F(50), F(12), F(37), \
        F(41), F(59), F(1), F(19), F(6), F(32), F(15), F(45), F(28), F(54), F(8), F(34), F(17),    \
        F(47), F(30), F(56), F(43), F(61), F(2), F(9), F(16), F(31), F(7), F(18), F(29), F(44),    \
        F(20), F(35), F(46), F(57), F(33), F(48), F(55), F(62), F(4), F(11), F(13), F(24), F(26),  \
        F(40), F(42), F(53), F(22), F(36), F(38), F(49), F(51), F(58), F(60), F(63)
#define BYTE_OF(k) ((k) / 8)
#define BIT_OF(k) (1 << (k) % 8)
#define BITS_ABOVE(k) (0xfe << (k) % 8 & 0xff)

KERNEL __m256i load(const void *address)
{
    return _mm256_loadu_si256(address);
}

KERNEL __m256i count_bits(__m256i bytes)
{
    __m256i counts = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)fl_jpeg_bit_counts));
    __m256i nibble = _mm256_set1_epi8(15);
    return _mm256_add_epi8(
        _mm256_shuffle_epi8(counts, _mm256_and_si256(bytes, nibble)),
        _mm256_shuffle_epi8(counts, _mm256_and_si256(_mm256_srli_epi16(bytes, 4), nibble)));
}

KERNEL __m256i is_clear(__m256i bytes, __m256i bit)
{
    return _mm256_cmpeq_epi8(_mm256_and_si256(bytes, bit), _mm256_setzero_si256());
}

KERNEL void move_from_zero(int16_t *coefficients, __m256i stays, __m256i step)
{
    __m256i old = load(coefficients);
    __m256i change = _mm256_sign_epi16(_mm256_andnot_si256(stays, step), old);
    _mm256_storeu_si256((__m256i *)coefficients, _mm256_add_epi16(old, change));
}

/* A coefficient's rank, which is the count of the mask's bits above its own, is the number of its
 * bit among the corrections. */
KERNEL void correct(int16_t *block, uint64_t mask, uint64_t corrections, int step)
{
    static const uint8_t byte_of[64] = {EACH_POSITION(BYTE_OF)},
                         bit_of[64] = {EACH_POSITION(BIT_OF)},
                         bits_above[64] = {EACH_POSITION(BITS_ABOVE)};
    if (!corrections)
        return;
    __m256i masks = _mm256_set1_epi64x((int64_t)mask);
    __m256i bits = _mm256_set1_epi64x((int64_t)corrections);
    __m256i powers = _mm256_set1_epi64x((int64_t)UINT64_C(0x8040201008040201));
    __m256i steps = _mm256_set1_epi16((int16_t)step);
    __m256i in_later_bytes = _mm256_srli_epi64(count_bits(masks), 8);
    for (int shift = 8; shift < 64; shift *= 2)
        in_later_bytes = _mm256_add_epi8(in_later_bytes, _mm256_srli_epi64(in_later_bytes, shift));
    for (int slot = 0; slot < 64; slot += 32) {
        __m256i index = load(byte_of + slot), own = _mm256_shuffle_epi8(masks, index);
        __m256i rank = _mm256_add_epi8(count_bits(_mm256_and_si256(own, load(bits_above + slot))),
                                       _mm256_shuffle_epi8(in_later_bytes, index));
        __m256i byte = _mm256_shuffle_epi8(
            bits, _mm256_and_si256(_mm256_srli_epi16(rank, 3), _mm256_set1_epi8(7)));
        __m256i stays = _mm256_or_si256(is_clear(own, load(bit_of + slot)),
                                        is_clear(byte, _mm256_shuffle_epi8(powers, rank)));
        move_from_zero(block + slot, _mm256_unpacklo_epi8(stays, stays), steps);
        move_from_zero(block + slot + 16, _mm256_unpackhi_epi8(stays, stays), steps);
    }
}

static FL_TARGET_AVX2 bool dc_first(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return decode_dc_first(span, cursor);
}

static FL_TARGET_AVX2 bool dc_refinement(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return decode_dc_refinement(span, cursor);
}

static FL_TARGET_AVX2 bool ac_first(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return span->blocks ? decode_ac_first(span, cursor, true)
                        : decode_ac_first(span, cursor, false);
}

static FL_TARGET_AVX2 bool ac_refinement(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return span->blocks ? decode_ac_refinement(span, cursor, correct)
                        : decode_ac_refinement(span, cursor, NULL);
}

static FL_TARGET_AVX2 bool check_values(const FlJpegHeader *header, const FlJpegLimits *limits,
                                        const int16_t *blocks, int count)
{
    return are_regular(header, limits, blocks, count);
}

const FlJpegSpanKernels fl_jpeg_span_kernels_avx2 = {
    {dc_first, dc_refinement, ac_first, ac_refinement}, check_values};
#endif
