#include <math.h>

#include "kernels/harness.h"
#include "ops/warp_maps.h"

static double at_times(Trial *trial, double value, double otherwise)
{
    return random_one_in(&trial->random, 2) ? value : otherwise;
}

static void draw_map(Trial *trial, FlWarp *warp)
{
    FlAffine affine = {0};
    affine.angle = at_times(trial, random_real(&trial->random, -180, 180), 0);
    affine.translate_x = rint(random_real(&trial->random, -0.6, 0.6) * warp->in_width);
    affine.translate_y =
        at_times(trial, random_real(&trial->random, -0.6, 0.6) * warp->in_height, 0);
    affine.scale = at_times(trial, exp(random_real(&trial->random, -3, 1)), 1);
    affine.shear_x = at_times(trial, random_real(&trial->random, -50, 50), 0);
    affine.shear_y = at_times(trial, random_real(&trial->random, -50, 50), 0);
    fl_map_affine(warp, affine, 2);
    warp->projective = random_one_in(&trial->random, 4);
    /* Some horizons cross the image. */
    warp->matrix[6] = random_real(&trial->random, -1, 1) / warp->in_width;
    warp->matrix[7] = random_real(&trial->random, -1, 1) / warp->in_height;
    if (random_one_in(&trial->random, 40))
        warp->matrix[random_int(&trial->random, 0, 7)] = at_times(trial, 1e300, NAN);
}

static FlImage warped(Trial *trial, const FlWarp *warp, const FlImage *image, FlRect wanted)
{
    FlImage source = fl_image_view(image, fl_warp_source(warp, wanted)), result;
    CHECK(fl_warp(warp, &source, wanted, trial->arena, &result) == FL_OK);
    return result;
}

/* A window must also equal that part of the whole result. */
static void check_window(Trial *trial, FlWarpDialect dialect, FlFilter filter, int depth)
{
    Random *random = &trial->random;
    int width = random_size(random, 120), height = random_size(random, 60);
    FlImage image = trial_image(trial, width, height, random_one_in(random, 3) ? 1 : 3, depth);
    FlWarp warp = {.dialect = dialect, .filter = filter, .blends_fill = random_one_in(random, 2)};
    warp.fuses = random_one_in(random, 2);
    warp.in_width = warp.out_width = width;
    warp.in_height = warp.out_height = height;
    for (int c = 0; c < FL_MAX_CHANNELS; c++) {
        warp.fill_bits[c] = random_int(random, 0, 255);
        warp.fill[c] = (float)warp.fill_bits[c];
    }
    draw_map(trial, &warp);
    FlRect wanted = {0};
    wanted.width = random_size(random, width);
    wanted.height = random_size(random, height);
    wanted.x = random_int(random, 0, width - wanted.width);
    wanted.y = random_int(random, 0, height - wanted.height);
    trial_describe(trial, "%dx%d of depth %d, dialect %d", width, height, depth, dialect);

    FlImage whole = warped(trial, &warp, &image, (FlRect){0, 0, width, height});
    FlImage window = warped(trial, &warp, &image, wanted), part = fl_image_view(&whole, wanted);
    for (int c = 0; c < image.channels; c++)
        for (int y = 0; y < wanted.height; y++)
            CHECK(memcmp(fl_image_row(&window, c, y), fl_image_row(&part, c, y),
                         (size_t)wanted.width * depth) == 0);
    trial_output_image(trial, &whole);
}

KERNEL_CHECK(warp_nearest, 600)
{
    FlWarpDialect dialect = trial->round % 3 ? FL_WARP_PILLOW : FL_WARP_TORCH_V2;
    check_window(trial, dialect, FL_FILTER_NEAREST, trial->round % 5 ? 1 : 4);
}

KERNEL_CHECK(warp_as_pillow, 400)
{
    FlFilter filter = trial->round % 2 ? FL_FILTER_BILINEAR : FL_FILTER_BICUBIC;
    check_window(trial, FL_WARP_PILLOW, filter, 1);
}

KERNEL_CHECK(warp_as_torch, 300)
{
    FlWarpDialect dialect = trial->round % 2 ? FL_WARP_TORCH_V1 : FL_WARP_TORCH_V2;
    check_window(trial, dialect, FL_FILTER_BILINEAR, trial->round % 3 ? 1 : 4);
}

static void time_one(Trial *trial, const char *label, FlWarpDialect dialect, FlFilter filter,
                     FlAffine affine)
{
    enum { SIDE = 224 };
    FlImage image = trial_image(trial, SIDE, SIDE, 3, 1);
    FlWarp warp = {.dialect = dialect, .filter = filter, .blends_fill = true};
    warp.in_width = warp.in_height = warp.out_width = warp.out_height = SIDE;
    fl_map_affine(&warp, affine, 2);
    TIME(trial, label) {
        warped(trial, &warp, &image, (FlRect){0, 0, SIDE, SIDE});
    }
}

KERNEL_TIMING(warp)
{
    const FlAffine turn = {.angle = 10, .scale = 1}, steep = {.angle = 70, .scale = 1};
    const FlAffine shift = {.translate_x = 30, .scale = 1}, zoom = {.scale = 1.1};
    const FlAffine shear_x = {.shear_x = 15, .scale = 1}, shear_y = {.shear_y = 15, .scale = 1};
    time_one(trial, "nearest, 10 degrees", FL_WARP_PILLOW, FL_FILTER_NEAREST, turn);
    time_one(trial, "nearest, 70 degrees", FL_WARP_PILLOW, FL_FILTER_NEAREST, steep);
    time_one(trial, "nearest, shift", FL_WARP_PILLOW, FL_FILTER_NEAREST, shift);
    time_one(trial, "nearest, zoom", FL_WARP_PILLOW, FL_FILTER_NEAREST, zoom);
    time_one(trial, "bilinear, 10 degrees", FL_WARP_PILLOW, FL_FILTER_BILINEAR, turn);
    time_one(trial, "bicubic, 10 degrees", FL_WARP_PILLOW, FL_FILTER_BICUBIC, turn);
    time_one(trial, "bicubic, shear along x", FL_WARP_PILLOW, FL_FILTER_BICUBIC, shear_x);
    time_one(trial, "bicubic, shear along y", FL_WARP_PILLOW, FL_FILTER_BICUBIC, shear_y);
    time_one(trial, "torch nearest, 10 degrees", FL_WARP_TORCH_V2, FL_FILTER_NEAREST, turn);
    time_one(trial, "torch bilinear, 10 degrees", FL_WARP_TORCH_V2, FL_FILTER_BILINEAR, turn);
}
