#include "codec/png/unfilter.h"

#include "base/cpu.h"

#if FL_X86
#include <immintrin.h>

#define KERNEL FL_TARGET_AVX2 static FL_ALWAYS_INLINE
typedef __m128i Vector;

KERNEL Vector interleave(Vector a, Vector b, int bytes, int high)
{
    if (bytes == 1)
        return high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b);
    if (bytes == 2)
        return high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b);
    if (bytes == 4)
        return high ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b);
    return high ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b);
}

KERNEL Vector mean_rounded_down(Vector a, Vector b)
{
    return _mm_sub_epi8(_mm_avg_epu8(a, b), (a ^ b) & _mm_set1_epi8(1));
}

#define load_vector(address) _mm_loadu_si128((const void *)(address))
#define store_vector(address, bytes) _mm_storeu_si128((void *)(address), bytes)
#define add_bytes _mm_add_epi8
#define subtract_or_zero _mm_subs_epu8
#define smaller _mm_min_epu8
#define larger _mm_max_epu8
#define is_at_most(a, b) _mm_cmpeq_epi8(_mm_subs_epu8(a, b), _mm_setzero_si128())
#define is_equal(bytes, value) _mm_cmpeq_epi8(bytes, _mm_set1_epi8(value))
#define choose(mask, if_set, if_clear) _mm_blendv_epi8(if_clear, if_set, mask)
#define shift_in_last(lanes, before) _mm_alignr_epi8(lanes, before, 15)

#include "codec/png/unfilter_body.h"

FL_TARGET_AVX2 void fl_png_unfilter_avx2(const FlPngGroup *group)
{
    unfilter_group(group);
}
#endif
