/* Implements ScaleJitter, RandomZoomOut, RandomIoUCrop, and the transforms that only touch boxes.
 * The arithmetic is in single precision where torchvision's is. */
#include <math.h>
#include <string.h>

#include "ops/geometry.h"

static float draw_between(FlRandom *random, double low, double high)
{
    return (float)low + fl_torch_rand(random) * (float)(high - low);
}

enum { TARGET_WIDTH, TARGET_HEIGHT, MIN_JITTER, MAX_JITTER, RESIZE_STYLE };

static void draw_scale_jitter(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    int width = draw->canvas.width, height = draw->canvas.height;
    float factor = (float)fmin(arg[TARGET_HEIGHT] / height, arg[TARGET_WIDTH] / width) *
                   draw_between(&draw->random, arg[MIN_JITTER], arg[MAX_JITTER]);
    fl_draw_resize(draw, fl_side((float)width * factor), fl_side((float)height * factor),
                   &arg[RESIZE_STYLE]);
}

FL_OP(scale_jitter, .params = "width height min_scale max_scale " FL_RESIZE_STYLE_PARAMS,
      .is_random = true, .draw = draw_scale_jitter)

enum { MIN_ZOOM, MAX_ZOOM, PAD_STYLE };

static void draw_zoom_out(const FlNode *node, FlDraw *draw)
{
    float zoom = draw_between(&draw->random, node->arg[MIN_ZOOM], node->arg[MAX_ZOOM]);
    int extra_x = fl_side((float)draw->canvas.width * zoom) - draw->canvas.width;
    int extra_y = fl_side((float)draw->canvas.height * zoom) - draw->canvas.height;
    int left = (int)((float)extra_x * fl_torch_rand(&draw->random));
    int top = (int)((float)extra_y * fl_torch_rand(&draw->random));
    fl_draw_pad(draw, (FlMargins){left, top, extra_x - left, extra_y - top}, &node->arg[PAD_STYLE]);
}

FL_OP(zoom_out, .params = "min_side max_side " FL_PAD_STYLE_PARAMS, .is_random = true,
      .draw = draw_zoom_out)

enum { MIN_SCALE, MAX_SCALE, MIN_ASPECT, MAX_ASPECT, TRIALS };
/* torchvision tries for ever, which a sample without boxes can make it do. */
enum { MAX_ROUNDS = 10000 };

static bool has_centre_in(const float *box, FlRect crop)
{
    float x = 0.5f * (box[0] + box[2]), y = 0.5f * (box[1] + box[3]);
    return (float)crop.x < x && x < (float)(crop.x + crop.width) && (float)crop.y < y &&
           y < (float)(crop.y + crop.height);
}

static float overlap(const float *box, FlRect crop)
{
    float left = (float)crop.x, right = (float)(crop.x + crop.width);
    float top = (float)crop.y, bottom = (float)(crop.y + crop.height);
    float common = fmaxf(fminf(box[2], right) - fmaxf(box[0], left), 0) *
                   fmaxf(fminf(box[3], bottom) - fmaxf(box[1], top), 0);
    return common /
           ((box[2] - box[0]) * (box[3] - box[1]) + (right - left) * (bottom - top) - common);
}

static bool try_crop(const FlNode *node, FlDraw *draw, float min_overlap, FlRect *crop)
{
    const double *arg = node->arg;
    FlCanvas canvas = draw->canvas;
    FlRandom *random = &draw->random;
    crop->width = (int)((float)canvas.width * draw_between(random, arg[MIN_SCALE], arg[MAX_SCALE]));
    crop->height =
        (int)((float)canvas.height * draw_between(random, arg[MIN_SCALE], arg[MAX_SCALE]));
    if (crop->height == 0)
        return false;
    double aspect = (double)crop->width / crop->height;
    if (aspect < arg[MIN_ASPECT] || aspect > arg[MAX_ASPECT])
        return false;
    crop->x = (int)((float)(canvas.width - crop->width) * fl_torch_rand(random));
    crop->y = (int)((float)(canvas.height - crop->height) * fl_torch_rand(random));
    const FlBoxes *boxes = &draw->trace->boxes;
    for (int i = 0; i < boxes->count; i++)
        if (has_centre_in(boxes->corners[i], *crop) &&
            overlap(boxes->corners[i], *crop) >= min_overlap)
            return true;
    return false;
}

static void zero_boxes_outside(const FlStep *step, FlBoxes *boxes)
{
    const double *arg = step->arg;
    FlRect crop = {(int)arg[FL_CROP_LEFT], (int)arg[FL_CROP_TOP], (int)arg[FL_CROP_WIDTH],
                   (int)arg[FL_CROP_HEIGHT]};
    for (int i = 0; i < boxes->count; i++)
        if (!has_centre_in(boxes->corners[i], crop))
            memset(boxes->corners[i], 0, sizeof boxes->corners[i]);
}

static const FlPrimitive zero_boxes_step = {
    .name = "zero_boxes_outside",
    .params = "top left height width",
    .defers = FL_PENDING_ALL,
    .run = fl_run_nothing,
    .move_boxes = zero_boxes_outside,
};

/* The list holds the overlaps to choose from. */
static void draw_iou_crop(const FlNode *node, FlDraw *draw)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        double min_overlap = node->list[fl_torch_randint(&draw->random, node->list_length)];
        if (min_overlap >= 1)
            return;
        FlRect crop;
        for (int trial = 0; trial < node->arg[TRIALS]; trial++) {
            if (try_crop(node, draw, (float)min_overlap, &crop)) {
                FL_DRAW_STEP(draw, &zero_boxes_step, crop.y, crop.x, crop.height, crop.width);
                fl_draw_crop(draw, crop);
                return;
            }
        }
    }
    fl_draw_fail(draw, "RandomIoUCrop found no crop around a box; add 1.0 to its sampler_options");
}

FL_OP(iou_crop, .params = "min_scale max_scale min_aspect max_aspect trials", .is_random = true,
      .draw = draw_iou_crop)

enum { MIN_SIZE, MIN_AREA };

static void sanitize_boxes(const FlStep *step, FlBoxes *boxes)
{
    float min_size = (float)step->arg[MIN_SIZE];
    int kept = 0;
    for (int i = 0; i < boxes->count; i++) {
        const float *box = boxes->corners[i];
        float width = box[2] - box[0], height = box[3] - box[1];
        if (width >= min_size && height >= min_size &&
            width * height >= (float)step->arg[MIN_AREA] && box[0] >= 0 && box[1] >= 0 &&
            box[2] <= (float)step->in.width && box[3] <= (float)step->in.height) {
            memmove(boxes->corners[kept], box, sizeof boxes->corners[kept]);
            boxes->origin[kept++] = boxes->origin[i];
        }
    }
    boxes->count = kept;
}

static const FlPrimitive sanitize_step = {
    .name = "sanitize_boxes",
    .params = "min_size min_area",
    .defers = FL_PENDING_ALL,
    .run = fl_run_nothing,
    .move_boxes = sanitize_boxes,
};

static void draw_sanitize_boxes(const FlNode *node, FlDraw *draw)
{
    fl_draw_step(draw, &sanitize_step, node->arg);
}

FL_OP(sanitize_boxes, .params = "min_size min_area", .draw = draw_sanitize_boxes)

static void draw_clamp_boxes(const FlNode *node, FlDraw *draw)
{
    (void)node;
    fl_draw_crop(draw, fl_whole(draw->canvas));
}

FL_OP(clamp_boxes, .params = "", .draw = draw_clamp_boxes)
