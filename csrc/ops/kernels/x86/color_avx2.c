#include "ops/kernels/color_rows.h"

#if FL_X86
#include <immintrin.h>

#define AT_LEVEL(name) name##_avx2
#define TARGET FL_TARGET_AVX2
#define KERNEL TARGET static FL_ALWAYS_INLINE
#define V(name) _mm256_##name
#define REPEAT_LANE _mm256_broadcastsi128_si256
typedef __m256i Vector;
typedef __m256i ByteMask;
typedef __m256 FloatMask;

#include "ops/kernels/x86/color_kernels.h"

KERNEL ByteMask bytes_equal(Vector a, Vector b)
{
    return _mm256_cmpeq_epi8(a, b);
}

KERNEL ByteMask bytes_at_most(Vector a, Vector b)
{
    return _mm256_cmpeq_epi8(_mm256_min_epu8(a, b), a);
}

KERNEL Vector pick_bytes(ByteMask mask, Vector yes, Vector no)
{
    return _mm256_blendv_epi8(no, yes, mask);
}

KERNEL FloatMask floats_equal(Floats a, Floats b)
{
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

KERNEL FloatMask floats_less(Floats a, Floats b)
{
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

KERNEL Floats pick_floats(FloatMask mask, Floats yes, Floats no)
{
    return _mm256_blendv_ps(no, yes, mask);
}

KERNEL Floats rough_reciprocal(Floats values)
{
    return _mm256_rcp_ps(values);
}
#endif
