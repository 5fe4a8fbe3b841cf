/* Implements the steps behind warp.h. */
#include "ops/warp.h"

#include <math.h>
#include <string.h>

#include "ops/warp_maps.h"

/* Every step's arguments start with the style. */
enum { OWN = FL_WARP_STYLE_ARGS };
enum { HAS_CENTER = OWN, CENTER_X, CENTER_Y, ANGLE, EXPAND };
enum { TRANSLATE_X = ANGLE + 1, TRANSLATE_Y, SCALE, SHEAR_X, SHEAR_Y };
_Static_assert((int)SHEAR_Y < (int)FL_STEP_ARGS, "a step must hold an affine map's arguments");
#define CENTER_PARAMS FL_WARP_STYLE_PARAMS " has_center center_x center_y"

static const FlPrimitive rotate_step, affine_step, perspective_step;

static const double *center_of(const FlStep *step)
{
    return step->arg[HAS_CENTER] != 0 ? &step->arg[CENTER_X] : NULL;
}

static FlAffine affine_of(const FlStep *step)
{
    const double *arg = step->arg;
    return (FlAffine){arg[ANGLE],   arg[TRANSLATE_X], arg[TRANSLATE_Y], arg[SCALE],
                      arg[SHEAR_X], arg[SHEAR_Y],     center_of(step)};
}

static void set_fill(FlWarp *warp, const FlStep *step)
{
    bool on_tensor = warp->dialect != FL_WARP_PILLOW;
    double fill[FL_MASK_FILL + 1];
    for (int c = 0; c <= FL_MASK_FILL; c++) {
        fill[c] = step->arg[FL_WARP_FILL + c];
        /* Pillow cuts a fraction off, and torchvision rounds it. */
        if (on_tensor && (c == FL_MASK_FILL || step->in.dtype == FL_UINT8))
            fill[c] = rint(fill[c]);
    }
    warp->blends_fill = step->arg[FL_WARP_HAS_FILL] != 0;
    for (int c = 0; c < FL_MAX_CHANNELS; c++) {
        warp->fill[c] = (float)step->arg[FL_WARP_FILL + c];
        warp->fill_bits[c] = fl_fill_bits(step, fill, c);
    }
}

static FlWarp warp_of(const FlStep *step)
{
    FlReference reference = step->on_mask ? (FlReference){2, true} : step->reference;
    FlWarp warp = {
        .filter = step->on_mask ? FL_FILTER_NEAREST : (FlFilter)step->arg[FL_WARP_FILTER],
        .projective = step->primitive == &perspective_step,
        .fuses = step->arg[FL_WARP_FUSES] != 0,
        .in_width = step->in.width,
        .in_height = step->in.height,
        .out_width = step->in.width,
        .out_height = step->in.height,
    };
    if (warp.filter == FL_FILTER_NEAREST_EXACT)
        warp.filter = FL_FILTER_NEAREST;
    if (reference.on_tensor)
        warp.dialect = reference.version == 1 ? FL_WARP_TORCH_V1 : FL_WARP_TORCH_V2;
    set_fill(&warp, step);
    if (step->primitive == &rotate_step)
        fl_map_rotation(&warp, step->arg[ANGLE], step->arg[EXPAND] != 0, center_of(step));
    else if (step->primitive == &affine_step)
        fl_map_affine(&warp, affine_of(step), reference.version);
    else
        memcpy(warp.matrix, &step->arg[OWN], sizeof warp.matrix);
    return warp;
}

static FlCanvas rotate_canvas(const FlStep *step)
{
    FlWarp warp = warp_of(step);
    return (FlCanvas){warp.out_width, warp.out_height, step->in.channels, step->in.dtype};
}

static FlRect warp_source(const FlStep *step, FlRect wanted)
{
    FlWarp warp = warp_of(step);
    return fl_warp_source(&warp, wanted);
}

static FlStatus run_warp(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    if (step->on_mask &&
        fl_widen_mask_for(step->arg[FL_WARP_FILL + FL_MASK_FILL], tile, arena) != FL_OK)
        return FL_NO_MEMORY;
    FlWarp warp = warp_of(step);
    FlImage source = tile->image;
    return fl_warp(&warp, &source, wanted, arena, &tile->image);
}

static void rotate_boxes(const FlStep *step, FlBoxes *boxes)
{
    FlAffine turn = {.angle = -step->arg[ANGLE], .scale = 1, .center = center_of(step)};
    fl_boxes_affine(boxes, turn, step->in);
}

static void affine_boxes(const FlStep *step, FlBoxes *boxes)
{
    fl_boxes_affine(boxes, affine_of(step), step->in);
}

static void perspective_boxes(const FlStep *step, FlBoxes *boxes)
{
    fl_boxes_perspective(boxes, &step->arg[OWN], step->in);
}

#define WARP_STEP .moves_pixels = true, .source = warp_source, .run = run_warp

static const FlPrimitive rotate_step = {
    .name = "rotate",
    .params = CENTER_PARAMS " angle expand",
    .canvas = rotate_canvas,
    .move_boxes = rotate_boxes,
    WARP_STEP,
};

static const FlPrimitive affine_step = {
    .name = "affine",
    .params = CENTER_PARAMS " angle translate_x translate_y scale shear_x shear_y",
    .move_boxes = affine_boxes,
    WARP_STEP,
};

static const FlPrimitive pillow_affine_step = {
    .name = "pillow_affine",
    .params = FL_WARP_STYLE_PARAMS " a b c d e f",
    WARP_STEP,
};

static const FlPrimitive perspective_step = {
    .name = "perspective",
    .params = FL_WARP_STYLE_PARAMS " a b c d e f g h",
    .move_boxes = perspective_boxes,
    WARP_STEP,
};

static void add_step(FlDraw *draw, const FlPrimitive *primitive, FlWarpStyle style,
                     const double *own, size_t own_size)
{
    double args[FL_STEP_ARGS] = {style.filter, style.has_fill, style.fuses};
    memcpy(&args[FL_WARP_FILL], style.fill, (OWN - FL_WARP_FILL) * sizeof *args);
    memcpy(&args[OWN], own, own_size);
    fl_draw_step(draw, primitive, args);
}

#define CENTER_ARGS(center) (center) != NULL, (center) ? (center)[0] : 0, (center) ? (center)[1] : 0

void fl_draw_rotate(FlDraw *draw, double angle, bool expand, const double *center,
                    FlWarpStyle style)
{
    const double own[] = {CENTER_ARGS(center), angle, expand};
    add_step(draw, &rotate_step, style, own, sizeof own);
}

void fl_draw_affine(FlDraw *draw, FlAffine affine, FlWarpStyle style)
{
    const double own[] = {CENTER_ARGS(affine.center),
                          affine.angle,
                          affine.translate_x,
                          affine.translate_y,
                          affine.scale,
                          affine.shear_x,
                          affine.shear_y};
    add_step(draw, &affine_step, style, own, sizeof own);
}

void fl_draw_pillow_affine(FlDraw *draw, const double matrix[6], FlWarpStyle style)
{
    add_step(draw, &pillow_affine_step, style, matrix, 6 * sizeof *matrix);
}

void fl_draw_perspective(FlDraw *draw, const double corners[4][2], FlWarpStyle style)
{
    double matrix[8];
    if (fl_perspective_coefficients(draw->canvas, corners, matrix))
        add_step(draw, &perspective_step, style, matrix, sizeof matrix);
}
