#include "ops/kernels/resize_passes.h"

#if FL_ARM
#include <arm_neon.h>

#include "base/numeric.h"

static FL_ALWAYS_INLINE uint8x16_t interleave(uint8x16_t a, uint8x16_t b, int depth, int half)
{
    if (depth == 1)
        return half ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    uint32x4_t first = vreinterpretq_u32_u8(a), second = vreinterpretq_u32_u8(b);
    return vreinterpretq_u8_u32(half ? vzip2q_u32(first, second) : vzip1q_u32(first, second));
}

/* Transposes a square of values, of which only some rows and columns may lie in the images.
 * Interleaving the two halves of the list of rows, once for each bit of its length, does that. */
static FL_ALWAYS_INLINE void transpose_square(const uint8_t *in, ptrdiff_t in_stride, int rows,
                                              uint8_t *out, ptrdiff_t out_stride, int columns,
                                              int depth)
{
    const int side = 16 / depth;
    uint8x16_t vectors[16], mixed[16];
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        vectors[i] = vld1q_u8(in + fl_min(i, rows - 1) * in_stride);
#pragma GCC unroll 4
    for (int bit = 1; bit < side; bit *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            mixed[i] = interleave(vectors[i / 2], vectors[(i + side) / 2], depth, i % 2);
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            vectors[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        if (i < columns)
            vst1q_u8(out + i * out_stride, vectors[i]);
}

static FL_ALWAYS_INLINE void transpose_at(FlImage source, FlImage result, int depth)
{
    const int side = 16 / depth;
    for (int y = 0; y < source.height; y += side) {
        const uint8_t *in = fl_image_row(&source, 0, y);
        uint8_t *out = result.plane[0] + y * depth;
        int rows = source.height - y, left = source.width;
        for (; rows >= side && left >= side; left -= side, in += 16, out += side * result.stride)
            transpose_square(in, source.stride, side, out, result.stride, side, depth);
        for (; left > 0; left -= side, in += 16, out += side * result.stride)
            transpose_square(in, source.stride, rows, out, result.stride, left, depth);
    }
}

void fl_resize_transpose(const FlImage *source, const FlImage *result)
{
    if (source->depth == 1)
        transpose_at(*source, *result, 1);
    else
        transpose_at(*source, *result, 4);
}
#endif
