/* Implements CenterCrop and RandomCrop. */
#include <math.h>

#include "base/numeric.h"
#include "ops/calls.h"
#include "ops/geometry.h"

static FlCanvas crop_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.width = (int)step->arg[FL_CROP_WIDTH];
    canvas.height = (int)step->arg[FL_CROP_HEIGHT];
    return canvas;
}

static FlRect crop_source(const FlStep *step, FlRect wanted)
{
    wanted.x += (int)step->arg[FL_CROP_LEFT];
    wanted.y += (int)step->arg[FL_CROP_TOP];
    return wanted;
}

static void crop_boxes(const FlStep *step, FlBoxes *boxes)
{
    fl_boxes_shift(boxes, (float)-step->arg[FL_CROP_LEFT], (float)-step->arg[FL_CROP_TOP]);
    fl_boxes_clamp(boxes, step->out);
}

const FlPrimitive fl_crop_step = {
    .name = "crop",
    .params = "top left height width",
    .defers = FL_PENDING_ALL,
    .moves_pixels = true,
    .canvas = crop_canvas,
    .source = crop_source,
    .run = fl_run_nothing,
    .move_boxes = crop_boxes,
};

void fl_draw_crop(FlDraw *draw, FlRect rect)
{
    /* Even a crop of everything clamps boxes. */
    if (rect.width != draw->canvas.width || rect.height != draw->canvas.height ||
        draw->trace->boxes.count > 0)
        FL_DRAW_STEP(draw, &fl_crop_step, rect.y, rect.x, rect.height, rect.width);
}

void fl_draw_center_crop(FlDraw *draw, int width, int height)
{
    static const double zeros[] = {FL_PAD_CONSTANT, 0, 0, 0, 0};
    int lack_x = fl_max(width - draw->canvas.width, 0);
    int lack_y = fl_max(height - draw->canvas.height, 0);
    fl_draw_pad(draw, (FlMargins){lack_x / 2, lack_y / 2, (lack_x + 1) / 2, (lack_y + 1) / 2},
                zeros);
    /* rint rounds halves to even, as Python does. */
    fl_draw_crop(draw, (FlRect){(int)rint((draw->canvas.width - width) / 2.0),
                                (int)rint((draw->canvas.height - height) / 2.0), width, height});
}

/* As Image.crop does, this gives zeros beyond the edges. */
static void call_crop(const FlCall *call, FlDraw *draw)
{
    static const double zeros[] = {FL_PAD_CONSTANT, 0, 0, 0, 0};
    FlRect rect = fl_call_rect(call->arg);
    FlMargins lack = {fl_max(-rect.x, 0), fl_max(-rect.y, 0),
                      fl_max(rect.x + rect.width - draw->canvas.width, 0),
                      fl_max(rect.y + rect.height - draw->canvas.height, 0)};
    fl_draw_pad(draw, lack, zeros);
    fl_draw_crop(draw, (FlRect){rect.x + lack.left, rect.y + lack.top, rect.width, rect.height});
}

FL_CALL(crop, .params = "left top width height", .add = call_crop)

enum { HEIGHT, WIDTH, LEFT, TOP, RIGHT, BOTTOM, PAD_IF_NEEDED, PAD_STYLE };

static void draw_center_crop(const FlNode *node, FlDraw *draw)
{
    fl_draw_center_crop(draw, (int)node->arg[WIDTH], (int)node->arg[HEIGHT]);
}

FL_OP(center_crop, .params = "height width", .draw = draw_center_crop)

/* v1 pads in up to three steps and v2 in one, which differs where the padding reflects. */
static void pad_for_crop(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    FlMargins asked = {(int)arg[LEFT], (int)arg[TOP], (int)arg[RIGHT], (int)arg[BOTTOM]};
    int x = 0, y = 0;
    if (arg[PAD_IF_NEEDED] != 0) {
        x = fl_max((int)arg[WIDTH] - (draw->canvas.width + asked.left + asked.right), 0);
        y = fl_max((int)arg[HEIGHT] - (draw->canvas.height + asked.top + asked.bottom), 0);
    }
    if (node->reference.version == 1) {
        fl_draw_pad(draw, asked, &arg[PAD_STYLE]);
        fl_draw_pad(draw, (FlMargins){x, 0, x, 0}, &arg[PAD_STYLE]);
        fl_draw_pad(draw, (FlMargins){0, y, 0, y}, &arg[PAD_STYLE]);
    } else {
        FlMargins all = {asked.left + x, asked.top + y, asked.right + x, asked.bottom + y};
        fl_draw_pad(draw, all, &arg[PAD_STYLE]);
    }
}

static void draw_random_crop(const FlNode *node, FlDraw *draw)
{
    pad_for_crop(node, draw);
    FlRect crop = {0, 0, (int)node->arg[WIDTH], (int)node->arg[HEIGHT]};
    int spare_x = draw->canvas.width - crop.width, spare_y = draw->canvas.height - crop.height;
    if (spare_x < 0 || spare_y < 0) {
        fl_draw_fail(draw, "Required crop size (%d, %d) is larger than input image size (%d, %d)",
                     crop.height, crop.width, draw->canvas.height, draw->canvas.width);
        return;
    }
    if (spare_x == 0 && spare_y == 0)
        return;
    bool draws_both = node->reference.version == 1;
    if (spare_y > 0 || draws_both)
        crop.y = fl_torch_randint(&draw->random, spare_y + 1);
    if (spare_x > 0 || draws_both)
        crop.x = fl_torch_randint(&draw->random, spare_x + 1);
    fl_draw_crop(draw, crop);
}

FL_OP(random_crop,
      .params = "height width left top right bottom pad_if_needed " FL_PAD_STYLE_PARAMS,
      .is_random = true, .draw = draw_random_crop)
