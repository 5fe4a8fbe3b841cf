/* Implements timm's crops, pads and resizes, which draw from Python's generator. */
#include <math.h>

#include "base/numeric.h"
#include "ops/color.h"
#include "ops/geometry.h"

enum { HEIGHT, WIDTH, STYLE };

/* If the node's list holds filters, one of them takes the place of the style's. */
static void resize(const FlNode *node, FlDraw *draw, int width, int height)
{
    double style[] = {node->arg[STYLE], node->arg[STYLE + 1], node->arg[STYLE + 2]};
    if (node->list_length > 0)
        style[1] = node->list[fl_python_randrange(&draw->random, node->list_length)];
    fl_draw_resize(draw, width, height, style);
}

static double uniform_in(FlRandom *random, const double *range)
{
    return fl_python_uniform(random, range[0], range[1]);
}

static double log_uniform_in(FlRandom *random, const double *range)
{
    return exp(fl_python_uniform(random, log(range[0]), log(range[1])));
}

#define RESIZE_PARAMS                                                                              \
    "height width " FL_RESIZE_STYLE_PARAMS " min_scale max_scale min_ratio max_ratio"
enum { SCALE = STYLE + 3, RATIO = SCALE + 2, CROP_TRIES = 10 };

static FlRect choose_crop(const FlNode *node, FlCanvas canvas, FlRandom *random)
{
    const double *ratio = &node->arg[RATIO];
    FlRect crop;
    for (int i = 0; i < CROP_TRIES; i++) {
        double area =
            uniform_in(random, &node->arg[SCALE]) * ((double)canvas.width * canvas.height);
        double aspect = log_uniform_in(random, ratio);
        crop.width = fl_side(rint(sqrt(area * aspect)));
        crop.height = fl_side(rint(sqrt(area / aspect)));
        if (crop.width <= canvas.width && crop.height <= canvas.height) {
            crop.y = fl_python_randrange(random, canvas.height - crop.height + 1);
            crop.x = fl_python_randrange(random, canvas.width - crop.width + 1);
            return crop;
        }
    }
    return fl_central_crop(canvas, ratio);
}

static void draw_resized_crop(const FlNode *node, FlDraw *draw)
{
    FlRect crop = choose_crop(node, draw->canvas, &draw->random);
    /* A tiny image may get an empty crop, which Pillow resizes to black. */
    bool is_black = fl_rect_is_empty(crop) && !node->reference.on_tensor;
    fl_draw_crop(draw, is_black ? (FlRect){0, 0, 1, 1} : crop);
    if (is_black)
        fl_draw_posterize(draw, 0);
    resize(node, draw, (int)node->arg[WIDTH], (int)node->arg[HEIGHT]);
}

FL_OP(timm_resized_crop, .params = RESIZE_PARAMS, .is_random = true, .draw = draw_resized_crop)

enum { LONGEST = RATIO + 2, SCALE_PROBABILITY, SCALES_AREA, RATIO_PROBABILITY };

static bool happens(FlRandom *random, double probability)
{
    return probability > 0 && fl_random_double(random, FL_GENERATOR_PYTHON) < probability;
}

static void draw_resize_keep_ratio(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    FlRandom *random = &draw->random;
    double width = draw->canvas.width, height = draw->canvas.height;
    double across = width / arg[WIDTH], down = height / arg[HEIGHT];
    double shrink = fmax(across, down) * arg[LONGEST] + fmin(across, down) * (1 - arg[LONGEST]);
    double scale = 1, stretch = 1;
    if (happens(random, arg[SCALE_PROBABILITY])) {
        scale = uniform_in(random, &arg[SCALE]);
        scale = arg[SCALES_AREA] != 0 ? 1 / sqrt(scale) : scale;
    }
    if (happens(random, arg[RATIO_PROBABILITY]))
        stretch = sqrt(log_uniform_in(random, &arg[RATIO]));
    resize(node, draw, fl_side(rint(width * (scale * stretch) / shrink)),
           fl_side(rint(height * (scale / stretch) / shrink)));
}

FL_OP(timm_resize_keep_ratio, .params = RESIZE_PARAMS " longest scale_p scales_area ratio_p",
      .is_random = true, .draw = draw_resize_keep_ratio)

#define FIT_PARAMS "height width " FL_PAD_STYLE_PARAMS

/* The surplus is negative where the image is too small. */
static int surplus_x(const FlNode *node, const FlDraw *draw)
{
    return draw->canvas.width - (int)node->arg[WIDTH];
}

static int surplus_y(const FlNode *node, const FlDraw *draw)
{
    return draw->canvas.height - (int)node->arg[HEIGHT];
}

/* Pads to at least the node's size, with these margins at the left and the top. */
static void pad_to_fit(const FlNode *node, FlDraw *draw, int left, int top)
{
    FlMargins margins = {left, top, fl_max(-surplus_x(node, draw), 0) - left,
                         fl_max(-surplus_y(node, draw), 0) - top};
    fl_draw_pad(draw, margins, &node->arg[STYLE]);
}

static void draw_center_crop_or_pad(const FlNode *node, FlDraw *draw)
{
    pad_to_fit(node, draw, fl_max(-surplus_x(node, draw), 0) / 2,
               fl_max(-surplus_y(node, draw), 0) / 2);
    fl_draw_center_crop(draw, (int)node->arg[WIDTH], (int)node->arg[HEIGHT]);
}

FL_OP(timm_center_crop_or_pad, .params = FIT_PARAMS, .draw = draw_center_crop_or_pad)

/* Draws an offset from zero to `end`, which may be negative. */
static int offset_towards(FlRandom *random, int end)
{
    return end < 0 ? -fl_python_randrange(random, 1 - end) : fl_python_randrange(random, end + 1);
}

static void draw_random_crop_or_pad(const FlNode *node, FlDraw *draw)
{
    int top = offset_towards(&draw->random, surplus_y(node, draw));
    int left = offset_towards(&draw->random, surplus_x(node, draw));
    pad_to_fit(node, draw, fl_max(-left, 0), fl_max(-top, 0));
    fl_draw_crop(draw, (FlRect){fl_max(left, 0), fl_max(top, 0), (int)node->arg[WIDTH],
                                (int)node->arg[HEIGHT]});
}

FL_OP(timm_random_crop_or_pad, .params = FIT_PARAMS, .is_random = true,
      .draw = draw_random_crop_or_pad)

static void draw_random_pad(const FlNode *node, FlDraw *draw)
{
    int left = offset_towards(&draw->random, fl_max(-surplus_x(node, draw), 0));
    int top = offset_towards(&draw->random, fl_max(-surplus_y(node, draw), 0));
    pad_to_fit(node, draw, left, top);
}

FL_OP(timm_random_pad, .params = FIT_PARAMS, .is_random = true, .draw = draw_random_pad)

static void draw_trim_border(const FlNode *node, FlDraw *draw)
{
    int border = (int)node->arg[0];
    fl_draw_crop(draw, (FlRect){border, border, fl_max(draw->canvas.width - 2 * border, 0),
                                fl_max(draw->canvas.height - 2 * border, 0)});
}

FL_OP(timm_trim_border, .params = "border", .draw = draw_trim_border)
