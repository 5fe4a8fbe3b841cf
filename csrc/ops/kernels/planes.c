#include "ops/kernels/planes.h"

#include <stdint.h>
#include <string.h>

#include "base/cpu.h"

static FL_ALWAYS_INLINE void split_values(const uint8_t *restrict pixels, size_t count, size_t size,
                                          uint8_t *restrict a, uint8_t *restrict b,
                                          uint8_t *restrict c)
{
    for (size_t i = 0; i < count; i++) {
        memcpy(a + i * size, pixels + 3 * i * size, size);
        memcpy(b + i * size, pixels + (3 * i + 1) * size, size);
        memcpy(c + i * size, pixels + (3 * i + 2) * size, size);
    }
}

/* With a constant size the compiler vectorises the loop. */
static FL_ALWAYS_INLINE void split(const uint8_t *pixels, size_t count, size_t size, uint8_t *out)
{
    uint8_t *second = out + count * size, *third = second + count * size;
    if (size == 1)
        split_values(pixels, count, 1, out, second, third);
    else if (size == 2)
        split_values(pixels, count, 2, out, second, third);
    else
        split_values(pixels, count, 4, out, second, third);
}

#if FL_X86
FL_TARGET_AVX2 static void split_avx2(const void *pixels, size_t count, size_t size, void *planes)
{
    split(pixels, count, size, planes);
}
#endif

void fl_split_planes(const void *pixels, size_t count, size_t size, void *planes)
{
#if FL_X86
    if (fl_cpu_level() >= FL_CPU_AVX2) {
        split_avx2(pixels, count, size, planes);
        return;
    }
#endif
    split(pixels, count, size, planes);
}
