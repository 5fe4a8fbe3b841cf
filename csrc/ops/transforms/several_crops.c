/* Implements FiveCrop and TenCrop. */
#include "ops/geometry.h"

enum { HEIGHT, WIDTH, COUNT, VERTICAL };
enum { CORNERS = 4, CROPS = CORNERS + 1 };

static void draw_several_crops(const FlNode *node, FlDraw *draw)
{
    int width = (int)node->arg[WIDTH], height = (int)node->arg[HEIGHT];
    int count = (int)node->arg[COUNT];
    int spare_x = draw->canvas.width - width, spare_y = draw->canvas.height - height;
    if (spare_x < 0 || spare_y < 0)
        fl_draw_fail(draw, "Requested crop size (%d, %d) is bigger than input size (%d, %d)",
                     height, width, draw->canvas.height, draw->canvas.width);
    FlStep **views = fl_draw_alloc(draw, count * sizeof *views);
    FlStep *start = draw->trace->views[0];
    if (!views)
        return;
    for (int i = 0; i < count; i++) {
        views[i] = start;
        fl_draw_set_views(draw, &views[i], 1);
        if (i >= CROPS && node->arg[VERTICAL] != 0)
            fl_draw_vertical_flip(draw);
        else if (i >= CROPS)
            fl_draw_horizontal_flip(draw);
        int corner = i % CROPS;
        if (corner < CORNERS)
            fl_draw_crop(draw, (FlRect){corner % 2 * spare_x, corner / 2 * spare_y, width, height});
        else
            fl_draw_center_crop(draw, width, height);
    }
    fl_draw_set_views(draw, views, count);
}

FL_OP(several_crops, .params = "height width count vertical", .makes_views = true,
      .draw = draw_several_crops)
