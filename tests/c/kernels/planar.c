#include "base/planar.h"
#include "kernels/harness.h"

KERNEL_CHECK(split_row, 600)
{
    int width = random_size(&trial->random, 300), pixel_size = 3 + trial->round % 2;
    trial_describe(trial, "%d pixels of %d bytes", width, pixel_size);
    uint8_t *pixels = trial_buffer(trial, (size_t)width * pixel_size, 1);
    FlImage image = trial_fresh_image(trial, width, 2, 3, 1);
    /* The lower row first, so that a store beyond the upper one's slack shows. */
    for (int y = 1; y >= 0; y--) {
        random_fill(&trial->random, pixels, (size_t)width * pixel_size);
        fl_split_row(&image, y, pixels, pixel_size);
    }
    for (int c = 0; c < 3; c++)
        CHECK_EQUAL(image.plane[c][width - 1], pixels[(width - 1) * pixel_size + c]);
    trial_output_image(trial, &image);
}

KERNEL_TIMING(split_row)
{
    enum { WIDTH = 330, HEIGHT = 280 };
    uint8_t *pixels = trial_buffer(trial, WIDTH * 4, 4);
    FlImage image = trial_fresh_image(trial, WIDTH, HEIGHT, 3, 1);
    for (int pixel_size = 3; pixel_size <= 4; pixel_size++) {
        TIME(trial, pixel_size == 3 ? "330x280 from RGB" : "330x280 from RGBX") {
            for (int y = 0; y < HEIGHT; y++)
                fl_split_row(&image, y, pixels, pixel_size);
        }
    }
}
