#include "base/planar.h"

#include "base/arm/planar.h"
#include "base/x86/planar.h"

static FL_ALWAYS_INLINE void split(uint8_t *restrict red, uint8_t *restrict green,
                                   uint8_t *restrict blue, const uint8_t *restrict pixels,
                                   int width, int pixel_size)
{
    for (int x = 0; x < width; x++) {
        red[x] = pixels[x * pixel_size];
        green[x] = pixels[x * pixel_size + 1];
        blue[x] = pixels[x * pixel_size + 2];
    }
}

static void split_c(uint8_t *const rows[3], const uint8_t *pixels, int width, int pixel_size)
{
    /* A constant size lets the compiler use de-interleaving loads. */
    if (pixel_size == 3)
        split(rows[0], rows[1], rows[2], pixels, width, 3);
    else
        split(rows[0], rows[1], rows[2], pixels, width, 4);
}

void fl_split_row(const FlImage *image, int y, const uint8_t *pixels, int pixel_size)
{
    uint8_t *const rows[3] = {fl_image_row(image, 0, y), fl_image_row(image, 1, y),
                              fl_image_row(image, 2, y)};
    void (*kernel)(uint8_t *const[3], const uint8_t *, int, int) = split_c;
#if FL_X86
    FlCpuLevel level = fl_cpu_level();
    if (level >= FL_CPU_AVX512)
        kernel = fl_split_avx512;
    else if (level >= FL_CPU_AVX2 && image->width >= FL_SPLIT_AVX2_STEP)
        kernel = fl_split_avx2;
#elif FL_ARM
    if (fl_cpu_level() >= FL_CPU_NEON && image->width >= FL_SPLIT_NEON_STEP)
        kernel = fl_split_neon;
#endif
    kernel(rows, pixels, image->width, pixel_size);
}
