/* Implements Resize, and the transforms that resize at random. */
#include <math.h>

#include "base/numeric.h"
#include "ops/calls.h"
#include "ops/geometry.h"

static FlResize resize_of(const FlStep *step)
{
    const double *box = &step->arg[FL_RESIZE_BOX];
    FlResize resize = {
        .dialect = (FlResizeDialect)step->arg[FL_RESIZE_DIALECT],
        .filter = (FlFilter)step->arg[FL_RESIZE_FILTER],
        .antialias = step->arg[FL_RESIZE_ANTIALIAS] != 0,
        .x = {step->in.width, step->out.width, box[0], box[2]},
        .y = {step->in.height, step->out.height, box[1], box[3]},
    };
    if (step->on_mask) {
        /* To torchvision a mask is always a tensor. */
        resize.dialect = FL_RESIZE_TORCH_UINT8;
        resize.antialias = false;
        if (resize.filter != FL_FILTER_NEAREST_EXACT)
            resize.filter = FL_FILTER_NEAREST;
    }
    return resize;
}

static FlCanvas resize_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.width = (int)step->arg[FL_RESIZE_WIDTH];
    canvas.height = (int)step->arg[FL_RESIZE_HEIGHT];
    return canvas;
}

static FlRect resize_source(const FlStep *step, FlRect wanted)
{
    FlResize resize = resize_of(step);
    return fl_resize_source(&resize, wanted);
}

static FlStatus run_resize(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlResize resize = resize_of(step);
    FlImage source = tile->image;
    return fl_resize(&resize, &source, wanted, arena, &tile->image);
}

static void resize_boxes(const FlStep *step, FlBoxes *boxes)
{
    float ratio[2] = {(float)((double)step->out.width / step->in.width),
                      (float)((double)step->out.height / step->in.height)};
    for (int i = 0; i < boxes->count; i++)
        for (int k = 0; k < 4; k++)
            boxes->corners[i][k] *= ratio[k % 2];
}

const FlPrimitive fl_resize_step = {
    .name = "resize",
    .params = "height width " FL_RESIZE_STYLE_PARAMS,
    .moves_pixels = true,
    .canvas = resize_canvas,
    .source = resize_source,
    .run = run_resize,
    .move_boxes = resize_boxes,
};

void fl_draw_resize(FlDraw *draw, int width, int height, const double *style)
{
    FlCanvas now = draw->canvas;
    if (width != now.width || height != now.height)
        FL_DRAW_STEP(draw, &fl_resize_step, height, width, style[0], style[1], style[2], 0, 0,
                     now.width, now.height);
}

enum { HEIGHT, WIDTH, STYLE };

static void draw_resize(const FlNode *node, FlDraw *draw)
{
    fl_draw_resize(draw, (int)node->arg[WIDTH], (int)node->arg[HEIGHT], &node->arg[STYLE]);
}

FL_OP(resize, .params = "height width " FL_RESIZE_STYLE_PARAMS, .draw = draw_resize)

enum { BOX = STYLE + 3 };

/* Returns whether one axis of the box is a run of whole pixels, as many as the result has. */
static bool only_crops(float start, float end, int size)
{
    return start == floorf(start) && end - start == (float)size;
}

static void call_resize(const FlCall *call, FlDraw *draw)
{
    const double *arg = call->arg, *style = &arg[STYLE];
    int width = (int)arg[WIDTH], height = (int)arg[HEIGHT];
    /* Pillow's box is float32. */
    float left = (float)arg[BOX], top = (float)arg[BOX + 1];
    float right = (float)arg[BOX + 2], bottom = (float)arg[BOX + 3];
    if (left < 0 || top < 0 || right <= left || bottom <= top ||
        right > (float)draw->canvas.width || bottom > (float)draw->canvas.height)
        fl_draw_fail(draw, "the box is empty, or leaves the image");
    else if (only_crops(left, right, width) && only_crops(top, bottom, height))
        fl_draw_crop(draw, (FlRect){(int)left, (int)top, width, height});
    else
        FL_DRAW_STEP(draw, &fl_resize_step, height, width, style[0], style[1], style[2], left, top,
                     right, bottom);
}

FL_CALL(resize, .params = "height width " FL_RESIZE_STYLE_PARAMS " left top right bottom",
        .add = call_resize)

enum { SHORT_SIDE, MAX_SIZE }; /* These are zero where they are not given. */

static void resize_short_side(FlDraw *draw, double new_short, double max_size, const double *style)
{
    int width = draw->canvas.width, height = draw->canvas.height;
    double old_short = fl_min(width, height), old_long = fl_max(width, height);
    double new_long = trunc(new_short * old_long / old_short);
    if (new_short == 0) {
        new_short = trunc(max_size * old_short / old_long);
        new_long = max_size;
    } else if (max_size > 0 && new_long > max_size) {
        new_short = trunc(max_size * new_short / new_long);
        new_long = max_size;
    }
    bool upright = width <= height;
    fl_draw_resize(draw, fl_side(upright ? new_short : new_long),
                   fl_side(upright ? new_long : new_short), style);
}

static void draw_resize_short_side(const FlNode *node, FlDraw *draw)
{
    resize_short_side(draw, node->arg[SHORT_SIDE], node->arg[MAX_SIZE], &node->arg[STYLE]);
}

FL_OP(resize_short_side, .params = "size max_size " FL_RESIZE_STYLE_PARAMS,
      .draw = draw_resize_short_side)

static void draw_random_resize(const FlNode *node, FlDraw *draw)
{
    int least = (int)node->arg[SHORT_SIDE], limit = (int)node->arg[MAX_SIZE];
    resize_short_side(draw, least + fl_torch_randint(&draw->random, limit - least), 0,
                      &node->arg[STYLE]);
}

FL_OP(random_resize, .params = "min_size max_size " FL_RESIZE_STYLE_PARAMS, .is_random = true,
      .draw = draw_random_resize)

enum { LONG_LIMIT, SHORTEST_STYLE };

/* The list holds the sides to choose from. */
static void draw_random_shortest_size(const FlNode *node, FlDraw *draw)
{
    int width = draw->canvas.width, height = draw->canvas.height;
    double factor =
        node->list[fl_torch_randint(&draw->random, node->list_length)] / fl_min(width, height);
    if (node->arg[LONG_LIMIT] > 0)
        factor = fmin(factor, node->arg[LONG_LIMIT] / fl_max(width, height));
    fl_draw_resize(draw, fl_side(width * factor), fl_side(height * factor),
                   &node->arg[SHORTEST_STYLE]);
}

FL_OP(random_shortest_size, .params = "max_size " FL_RESIZE_STYLE_PARAMS, .is_random = true,
      .draw = draw_random_shortest_size)

enum { SCALE = STYLE + 3, RATIO = SCALE + 2, CROP_TRIES = 10 };

static FlRect choose_crop(const FlNode *node, FlCanvas canvas, FlRandom *random)
{
    const double *scale = &node->arg[SCALE], *ratio = &node->arg[RATIO];
    /* torch holds the logarithms and the drawn ratio in single precision. */
    double log_low = log((double)(float)ratio[0]), log_high = log((double)(float)ratio[1]);
    for (int i = 0; i < CROP_TRIES; i++) {
        double area =
            (double)canvas.width * canvas.height * fl_torch_uniform(random, scale[0], scale[1]);
        double aspect = (float)exp((double)fl_torch_uniform(random, log_low, log_high));
        int width = fl_side(rint(sqrt(area * aspect))), height = fl_side(rint(sqrt(area / aspect)));
        if (width > 0 && width <= canvas.width && height > 0 && height <= canvas.height) {
            int top = fl_torch_randint(random, canvas.height - height + 1);
            return (FlRect){fl_torch_randint(random, canvas.width - width + 1), top, width, height};
        }
    }
    return fl_central_crop(canvas, ratio);
}

static void draw_random_resized_crop(const FlNode *node, FlDraw *draw)
{
    fl_draw_crop(draw, choose_crop(node, draw->canvas, &draw->random));
    draw_resize(node, draw);
}

FL_OP(random_resized_crop,
      .params = "height width " FL_RESIZE_STYLE_PARAMS " min_scale max_scale min_ratio max_ratio",
      .is_random = true, .draw = draw_random_resized_crop)
