#include "codec/jpeg/progressive/spans_body.h"

#define NUMBER(byte, bit)                                                                          \
    ((uint64_t)(((byte) >> (bit) & 1) * (bit)) << 8 * __builtin_popcount((byte) % (1 << (bit))))
#define NUMBERS(byte)                                                                              \
    (NUMBER(byte, 1) | NUMBER(byte, 2) | NUMBER(byte, 3) | NUMBER(byte, 4) | NUMBER(byte, 5) |     \
     NUMBER(byte, 6) | NUMBER(byte, 7))
#define FOUR(F, n) F(n), F((n) + 1), F((n) + 2), F((n) + 3)
#define SIXTEEN(F, n) FOUR(F, n), FOUR(F, (n) + 4), FOUR(F, (n) + 8), FOUR(F, (n) + 12)
#define QUARTER(F, n)                                                                              \
    SIXTEEN(F, n), SIXTEEN(F, (n) + 16), SIXTEEN(F, (n) + 32), SIXTEEN(F, (n) + 48)
#define EACH_BYTE(F) QUARTER(F, 0), QUARTER(F, 64), QUARTER(F, 128), QUARTER(F, 192)

const uint64_t fl_jpeg_set_bits[256] = {EACH_BYTE(NUMBERS)};
const uint8_t fl_jpeg_bit_counts[256] = {EACH_BYTE(__builtin_popcount)};

static FL_ALWAYS_INLINE void correct(int16_t *block, uint64_t mask, uint64_t corrections, int step)
{
    if (!corrections)
        return;
    /* The first coefficient's correction becomes the highest bit. */
    for (corrections <<= 64 - __builtin_popcountll(mask); corrections; corrections <<= 1) {
        int16_t *coefficient = &block[fl_jpeg_slots[__builtin_ctzll(mask)]];
        int change = step & -(int)(corrections >> 63), sign = *coefficient >> 15;
        *coefficient = (int16_t)(*coefficient + ((change ^ sign) - sign));
        mask &= mask - 1;
    }
}

static bool dc_first(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return decode_dc_first(span, cursor);
}

static bool dc_refinement(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return decode_dc_refinement(span, cursor);
}

static bool ac_first(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return span->blocks ? decode_ac_first(span, cursor, true)
                        : decode_ac_first(span, cursor, false);
}

static bool ac_refinement(const FlJpegSpan *span, FlJpegCursor *cursor)
{
    return span->blocks ? decode_ac_refinement(span, cursor, correct)
                        : decode_ac_refinement(span, cursor, NULL);
}

static bool check_values(const FlJpegHeader *header, const FlJpegLimits *limits,
                         const int16_t *blocks, int count)
{
    return are_regular(header, limits, blocks, count);
}

const FlJpegSpanKernels *fl_jpeg_span_kernels(void)
{
    static const FlJpegSpanKernels portable = {{dc_first, dc_refinement, ac_first, ac_refinement},
                                               check_values};
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2)
        return &fl_jpeg_span_kernels_avx2;
#endif
    return &portable;
}
