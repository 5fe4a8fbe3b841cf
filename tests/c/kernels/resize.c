#include <math.h>
#include <string.h>

#include "base/numeric.h"
#include "kernels/harness.h"
#include "ops/kernels/resize.h"

static FlResize plain_resize(FlResizeDialect dialect, FlFilter filter, int in_width, int in_height,
                             int out_width, int out_height)
{
    return (FlResize){dialect,
                      filter,
                      true,
                      {in_width, out_width, 0, in_width},
                      {in_height, out_height, 0, in_height}};
}

static FlImage resize_window(Trial *trial, const FlResize *resize, const FlImage *image,
                             FlRect window)
{
    FlImage source = fl_image_view(image, fl_resize_source(resize, window)), result;
    CHECK_EQUAL(fl_resize(resize, &source, window, trial->arena, &result), FL_OK);
    return result;
}

static bool are_equal(const FlImage *a, const FlImage *b)
{
    for (int c = 0; c < a->channels; c++)
        for (int y = 0; y < a->height; y++)
            if (memcmp(fl_image_row(a, c, y), fl_image_row(b, c, y), (size_t)a->width * a->depth) !=
                0)
                return false;
    return true;
}

static FlResizeAxis any_axis(Random *random, int limit, bool boxed)
{
    /* The kernels change with the ratio, so ratios are spread evenly over their magnitudes. */
    int in = random_size(random, limit);
    int out = fl_clamp((int)(in * exp(random_real(random, -3.5, 1.5))), 1, 300);
    if (random_one_in(random, 4))
        out = random_one_in(random, 3) ? in : random_size(random, fl_min(limit, 300));
    if (!boxed)
        return (FlResizeAxis){in, out, 0, in};
    return (FlResizeAxis){in, out, random_real(random, 0, 0.4) * in,
                          random_real(random, 0.6, 1) * in};
}

static FlRect any_part(Random *random, FlRect whole)
{
    int x = random_int(random, 0, whole.width - 1), y = random_int(random, 0, whole.height - 1);
    return (FlRect){x, y, random_int(random, 1, whole.width - x),
                    random_int(random, 1, whole.height - y)};
}

/* Besides the comparison between levels, a window must equal that part of the whole. */
KERNEL_CHECK(resize, 2500)
{
    Random *random = &trial->random;
    FlResize resize = {.dialect = trial->round % 2 ? FL_RESIZE_PILLOW
                                                   : random_int(random, 1, FL_RESIZE_DIALECTS - 1)};
    bool pillow = resize.dialect == FL_RESIZE_PILLOW, wide = !random_one_in(random, 3);
    resize.filter = random_int(random, 0, pillow ? FL_FILTER_HAMMING : FL_FILTER_LANCZOS);
    resize.antialias = resize.filter == FL_FILTER_LANCZOS || !random_one_in(random, 3);
    resize.x = any_axis(random, wide ? 700 : 100, pillow && random_one_in(random, 4));
    resize.y = any_axis(random, wide ? 20 : 150, pillow && random_one_in(random, 4));
    bool any_depth =
        resize.dialect == FL_RESIZE_TORCH_FLOAT || resize.filter <= FL_FILTER_NEAREST_EXACT;
    int depth = any_depth && random_one_in(random, 2) ? 4 : 1;
    int channels = random_one_in(random, 2) ? 1 : 3;
    trial_describe(trial, "dialect %d, filter %d, antialias %d, %dx%d to %dx%d, depth %d",
                   resize.dialect, resize.filter, resize.antialias, resize.x.in_size,
                   resize.y.in_size, resize.x.out_size, resize.y.out_size, depth);

    FlRect all = {0, 0, resize.x.out_size, resize.y.out_size}, window = any_part(random, all);
    FlImage image = trial_image(trial, resize.x.in_size, resize.y.in_size, channels, depth);
    FlImage whole = resize_window(trial, &resize, &image, all);
    FlImage part = resize_window(trial, &resize, &image, window);
    FlImage expected = fl_image_view(&whole, window);
    CHECK(are_equal(&part, &expected));
    trial_output_image(trial, &whole);
}

static FlImage resize_like_pillow(Trial *trial, const FlImage *image, int width, int height)
{
    FlResize resize = plain_resize(FL_RESIZE_PILLOW, FL_FILTER_BICUBIC, image->width, image->height,
                                   width, height);
    return resize_window(trial, &resize, image, (FlRect){0, 0, width, height});
}

/* The Python tests meet only the installed Pillow. */
KERNEL_CHECK(resize_order_by_pillow_release, 1)
{
    static const struct {
        int major, minor, width, height; /* resized to 8x20 */
        bool height_first;
    } cases[] = {
        {12, 1, 10, 1001, false}, {12, 2, 10, 1001, true}, {12, 2, 10, 1000, false},
        {13, 0, 30, 64, false},   {13, 0, 30, 65, true},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_resize_follow_pillow(cases[i].major, cases[i].minor);
        FlImage image = trial_image(trial, cases[i].width, cases[i].height, 1, 1);
        FlImage both = resize_like_pillow(trial, &image, 8, 20);
        FlImage lower = resize_like_pillow(trial, &image, image.width, 20);
        FlImage height_first = resize_like_pillow(trial, &lower, 8, 20);
        CHECK_EQUAL(are_equal(&both, &height_first), cases[i].height_first);
        trial_output_image(trial, &both);
    }
}

/* Like RandomResizedCrop's. */
static FlRect random_crop(Random *random, const FlImage *image)
{
    for (;;) {
        double area = image->width * image->height * random_real(random, 0.08, 1);
        double ratio = exp(random_real(random, log(0.75), -log(0.75)));
        int width = (int)sqrt(area * ratio), height = (int)sqrt(area / ratio);
        if (width <= image->width && height <= image->height)
            return (FlRect){random_int(random, 0, image->width - width),
                            random_int(random, 0, image->height - height), width, height};
    }
}

static void time_crops(Trial *trial, const char *label, FlResizeDialect dialect, FlFilter filter,
                       const FlImage *image, int side)
{
    TIME(trial, label) {
        FlImage crop = fl_image_view(image, random_crop(&trial->random, image));
        FlResize resize = plain_resize(dialect, filter, crop.width, crop.height, side, side);
        resize_window(trial, &resize, &crop, (FlRect){0, 0, side, side});
    }
}

static void time_centre(Trial *trial, const char *label, FlFilter filter, const FlImage *image)
{
    FlResize resize = plain_resize(FL_RESIZE_PILLOW, filter, image->width, image->height, 341, 256);
    TIME(trial, label) {
        resize_window(trial, &resize, image, (FlRect){58, 16, 224, 224});
    }
}

KERNEL_TIMING(resize_photo)
{
    FlImage photo = trial_image(trial, 500, 375, 3, 1);
    time_crops(trial, "crop to 224, bilinear", FL_RESIZE_PILLOW, FL_FILTER_BILINEAR, &photo, 224);
    time_crops(trial, "crop to 224, bicubic", FL_RESIZE_PILLOW, FL_FILTER_BICUBIC, &photo, 224);
    time_crops(trial, "crop to 96, bicubic", FL_RESIZE_PILLOW, FL_FILTER_BICUBIC, &photo, 96);
    time_centre(trial, "centre 224 of 256, bilinear", FL_FILTER_BILINEAR, &photo);
    time_centre(trial, "centre 224 of 256, bicubic", FL_FILTER_BICUBIC, &photo);
}

KERNEL_TIMING(resize_other)
{
    FlImage photo = trial_image(trial, 500, 375, 3, 1), floats = trial_image(trial, 500, 375, 3, 4);
    FlImage tiny = trial_image(trial, 32, 32, 3, 1);
    time_crops(trial, "nearest", FL_RESIZE_PILLOW, FL_FILTER_NEAREST, &photo, 224);
    time_crops(trial, "Lanczos", FL_RESIZE_PILLOW, FL_FILTER_LANCZOS, &photo, 224);
    time_crops(trial, "torch uint8", FL_RESIZE_TORCH_UINT8, FL_FILTER_BILINEAR, &photo, 224);
    time_crops(trial, "torch v1 uint8", FL_RESIZE_TORCH_FLOAT, FL_FILTER_BILINEAR, &photo, 224);
    time_crops(trial, "torch float32", FL_RESIZE_TORCH_FLOAT, FL_FILTER_BILINEAR, &floats, 224);
    time_crops(trial, "TensorFlow", FL_RESIZE_TENSORFLOW, FL_FILTER_BILINEAR, &photo, 224);
    time_crops(trial, "crop of 32 to 32", FL_RESIZE_PILLOW, FL_FILTER_BILINEAR, &tiny, 32);
    time_crops(trial, "crop of 32 to 224", FL_RESIZE_PILLOW, FL_FILTER_BILINEAR, &tiny, 224);
}

KERNEL_TIMING(resize_large)
{
    FlImage large = trial_image(trial, 4000, 3000, 3, 1);
    FlImage medium = fl_image_view(&large, (FlRect){0, 0, 1600, 1200});
    FlImage small = fl_image_view(&large, (FlRect){0, 0, 1000, 750});
    time_centre(trial, "centre 224 of 256, from 0.75 MP", FL_FILTER_BILINEAR, &small);
    time_centre(trial, "centre 224 of 256, from 2 MP", FL_FILTER_BILINEAR, &medium);
    time_centre(trial, "centre 224 of 256, from 12 MP", FL_FILTER_BILINEAR, &large);
    time_centre(trial, "centre 224 of 256, from 12 MP, bicubic", FL_FILTER_BICUBIC, &large);
}
