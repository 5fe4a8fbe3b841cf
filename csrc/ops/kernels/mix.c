#include "ops/kernels/mix.h"

#include "base/cpu.h"

/* The same piece of every image is done in turn, so that the neighbour's old values stay cached. */
enum { PIECE_BYTES = 16 << 10 };

static void blend_float32(float *values, float *before, size_t count, float own, float other)
{
    for (size_t i = 0; i < count; i++) {
        float value = values[i];
        values[i] = before[i] * other + value * own;
        before[i] = value;
    }
}

/* Rounds after each operation, as torch does. */
static FL_ALWAYS_INLINE void blend_halves(uint16_t *values, uint16_t *before, size_t count,
                                          float own, float other, float (*widen)(uint16_t),
                                          uint16_t (*narrow)(float))
{
    for (size_t i = 0; i < count; i++) {
        uint16_t value = values[i];
        values[i] =
            narrow(widen(narrow(widen(before[i]) * other)) + widen(narrow(widen(value) * own)));
        before[i] = value;
    }
}

static void blend(const FlMix *mix, FlDType dtype, void *values, void *before, size_t count)
{
    float own = (float)mix->own_share, other = (float)(1 - mix->own_share);
    if (dtype == FL_FLOAT32) {
        blend_float32(values, before, count, own, other);
    } else if (dtype == FL_BFLOAT16) {
        blend_halves(values, before, count, own, other, fl_from_bfloat16, fl_to_bfloat16);
    } else {
        size_t done = 0;
#if FL_X86
        if (fl_cpu_level() >= FL_CPU_AVX2)
            fl_blend_float16_avx2(values, before, done = count - count % 8, own, other);
#elif FL_ARM
        if (fl_cpu_level() >= FL_CPU_NEON)
            fl_blend_float16_neon(values, before, done = count - count % 8, own, other);
#endif
        blend_halves((uint16_t *)values + done, (uint16_t *)before + done, count - done, own, other,
                     fl_from_float16, fl_to_float16);
    }
}

/* Mixes `size` bytes, from `offset` on, of every image. */
static void mix_span(const FlMix *mix, FlImageStack images, size_t offset, size_t size)
{
    size_t item = fl_dtype_size(images.dtype);
    size_t image_size = item * images.channels * images.height * images.width;
    _Alignas(64) uint8_t saved[PIECE_BYTES];
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        size_t piece = size - done < PIECE_BYTES ? size - done : PIECE_BYTES;
        uint8_t *first = (uint8_t *)images.data + offset + done;
        memcpy(saved, first + (images.count - 1) * image_size, piece);
        if (mix->kind == FL_MIX_BLEND) {
            for (int i = 0; i < images.count; i++)
                blend(mix, images.dtype, first + i * image_size, saved, piece / item);
        } else {
            for (int i = images.count - 1; i > 0; i--)
                memcpy(first + i * image_size, first + (i - 1) * image_size, piece);
            memcpy(first, saved, piece);
        }
    }
}

void fl_mix(const FlMix *mix, FlImageStack images)
{
    if (mix->kind == FL_MIX_NONE || images.count == 0)
        return;
    int planes = images.interleaved ? 1 : images.channels;
    size_t pixel = fl_dtype_size(images.dtype) * (images.interleaved ? images.channels : 1);
    size_t row = pixel * images.width;
    if (mix->kind == FL_MIX_BLEND) {
        mix_span(mix, images, 0, row * images.height * planes);
        return;
    }
    FlRect patch = mix->patch;
    for (size_t plane = 0; plane < (size_t)planes; plane++)
        for (int y = patch.y; y < patch.y + patch.height; y++)
            mix_span(mix, images, (plane * images.height + y) * row + patch.x * pixel,
                     patch.width * pixel);
}
