#include "codec/png/unfilter.h"

#include <stdlib.h>

#include "base/cpu.h"

static int paeth(int left, int above, int corner)
{
    int from_left = abs(above - corner), from_above = abs(left - corner);
    int from_corner = abs(left + above - 2 * corner);
    int nearer = from_above < from_left ? above : left;
    return from_corner < from_left && from_corner < from_above ? corner : nearer;
}

static void unfilter_row(uint8_t *row, const uint8_t *restrict above, size_t size, int pixel_size,
                         int filter)
{
    const uint8_t *left = row - pixel_size, *corner = above - pixel_size;
    switch (filter) {
    case FL_PNG_SUB:
        for (size_t i = 0; i < size; i++)
            row[i] += left[i];
        break;
    case FL_PNG_UP:
        for (size_t i = 0; i < size; i++)
            row[i] += above[i];
        break;
    case FL_PNG_AVERAGE:
        for (size_t i = 0; i < size; i++)
            row[i] += (left[i] + above[i]) / 2;
        break;
    case FL_PNG_PAETH:
        for (size_t i = 0; i < size; i++)
            row[i] += paeth(left[i], above[i], corner[i]);
        break;
    default:
        break;
    }
}

static void unfilter_c(const FlPngGroup *group)
{
    uint8_t *row = group->first;
    for (int y = 0; y < group->count; y++, row += group->stride)
        unfilter_row(row, row - group->stride, group->size, group->pixel_size, group->filters[y]);
}

void fl_png_unfilter(const FlPngGroup *group)
{
    static void (*const kernels[FL_CPU_LEVELS])(const FlPngGroup *) = {
        unfilter_c,
#if FL_X86
        fl_png_unfilter_avx2,
        fl_png_unfilter_avx2,
#elif FL_ARM
        fl_png_unfilter_neon,
#endif
    };
    /* Plain C is the fastest where no byte waits for the one to its left, as in most masks. */
    bool looks_left = false;
    for (int y = 0; y < group->count; y++)
        looks_left |= group->filters[y] != FL_PNG_NONE && group->filters[y] != FL_PNG_UP;
    kernels[looks_left ? fl_cpu_level() : FL_CPU_C](group);
}
