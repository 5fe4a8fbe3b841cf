#include <string.h>

#include "codec/png/unfilter.h"
#include "kernels/harness.h"

static FlPngGroup random_group(Trial *trial, int width, int pixel_size, int count)
{
    size_t size = (size_t)width * pixel_size, stride = size + 2 * FL_PNG_MARGIN;
    uint8_t *memory = trial_buffer(trial, (count + 2) * stride, 1);
    for (int y = 0; y < count + 2; y++) {
        memset(memory + y * stride, 0, FL_PNG_MARGIN);
        random_fill(&trial->random, memory + y * stride + FL_PNG_MARGIN, size);
    }
    return (FlPngGroup){memory + stride + FL_PNG_MARGIN, stride, size, pixel_size, count, {0}};
}

static void output_group(Trial *trial, const FlPngGroup *group)
{
    for (int y = -1; y <= group->count; y++)
        trial_output(trial, group->first + y * (ptrdiff_t)group->stride - FL_PNG_MARGIN,
                     FL_PNG_MARGIN + group->size);
}

KERNEL_CHECK(png_unfilter, 3000)
{
    static const int pixel_sizes[] = {1, 2, 3, 4, 6, 8};
    Random *random = &trial->random;
    int width = random_size(random, 120), pixel_size = pixel_sizes[trial->round % 6];
    int count = random_one_in(random, 2) ? FL_PNG_GROUP : random_int(random, 1, FL_PNG_GROUP);
    trial_describe(trial, "%d rows of %d pixels of %d bytes", count, width, pixel_size);
    FlPngGroup group = random_group(trial, width, pixel_size, count);
    int missing = random_int(random, 0, FL_PNG_FILTERS);
    for (int y = 0; y < FL_PNG_GROUP; y++) {
        int filter = random_int(random, 0, FL_PNG_FILTERS - 1);
        group.filters[y] = filter == missing ? FL_PNG_PAETH : filter;
    }
    fl_png_unfilter(&group);
    output_group(trial, &group);
}

/* A round has one corner. Its unfiltered rows give every pair of neighbours to the Paeth rows below
 * them, whose pixels alternate between the left neighbour and the prediction. */
KERNEL_CHECK(png_paeth_of_every_triple, 256)
{
    enum { PAIRS = FL_PNG_GROUP / 2, BYTES = 8, CASES = 256 * 256 / PAIRS };
    FlPngGroup group = random_group(trial, 2, BYTES, FL_PNG_GROUP);
    for (int done = 0; done < CASES; done += BYTES) {
        for (int pair = 0; pair < PAIRS; pair++) {
            uint8_t *above = group.first + 2 * pair * group.stride, *row = above + group.stride;
            group.filters[2 * pair + 1] = FL_PNG_PAETH;
            for (int i = 0; i < BYTES; i++) {
                int number = pair * CASES + done + i;
                above[i] = trial->round;
                above[BYTES + i] = number / 256;
                row[i] = number % 256 - trial->round;
                row[BYTES + i] = 0;
            }
        }
        fl_png_unfilter(&group);
        uint8_t predictions[PAIRS][BYTES];
        for (int pair = 0; pair < PAIRS; pair++)
            memcpy(predictions[pair], group.first + (2 * pair + 1) * group.stride + BYTES, BYTES);
        trial_output(trial, predictions, sizeof predictions);
    }
}

KERNEL_TIMING(png_unfilter)
{
    static const char *const labels[] = {"16 Paeth rows of 500, grey", "grey with alpha", "RGB",
                                         "RGBA"};
    for (int pixel_size = 1; pixel_size <= 4; pixel_size++) {
        FlPngGroup group = random_group(trial, 500, pixel_size, FL_PNG_GROUP);
        memset(group.filters, FL_PNG_PAETH, sizeof group.filters);
        TIME(trial, labels[pixel_size - 1]) {
            fl_png_unfilter(&group);
        }
    }
}
