#include "ops/kernels/color_rows.h"

#if FL_X86
#include <immintrin.h>

#define AT_LEVEL(name) name##_avx512
#define TARGET FL_TARGET_AVX512
#define KERNEL TARGET static FL_ALWAYS_INLINE
#define V(name) _mm512_##name
#define REPEAT_LANE _mm512_broadcast_i32x4
typedef __m512i Vector;
typedef __mmask64 ByteMask;
typedef __mmask16 FloatMask;

#include "ops/kernels/x86/color_kernels.h"

KERNEL ByteMask bytes_equal(Vector a, Vector b)
{
    return _mm512_cmpeq_epi8_mask(a, b);
}

KERNEL ByteMask bytes_at_most(Vector a, Vector b)
{
    return _mm512_cmple_epu8_mask(a, b);
}

KERNEL Vector pick_bytes(ByteMask mask, Vector yes, Vector no)
{
    return _mm512_mask_blend_epi8(mask, no, yes);
}

KERNEL FloatMask floats_equal(Floats a, Floats b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

KERNEL FloatMask floats_less(Floats a, Floats b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

KERNEL Floats pick_floats(FloatMask mask, Floats yes, Floats no)
{
    return _mm512_mask_blend_ps(mask, no, yes);
}

KERNEL Floats rough_reciprocal(Floats values)
{
    return _mm512_rcp14_ps(values);
}
#endif
