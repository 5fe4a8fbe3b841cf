/* Implements the colour steps that send each value through a curve. On uint8 that is a table, which
 * fuses with its neighbours. */
#include <string.h>

#include "ops/color.h"

enum { AMOUNT };

/* A curve is a step, with what it has measured of the whole image. */
typedef struct Curve {
    const FlStep *step;
    FlColorMath math;
    double amount;
    float pivot;             /* Brightness and contrast scale around this. */
    const FlExtremes *range; /* Each channel has one. Without them, all channels share one curve. */
} Curve;

typedef void LevelCurve(const Curve *curve, int channel, uint8_t levels[256]);

static Curve curve_of(const FlStep *step)
{
    return (Curve){
        .step = step, .math = fl_color_math(step->reference), .amount = step->arg[AMOUNT]};
}

static FlStatus apply(const Curve *curve, LevelCurve *on_levels, FlValueMap *on_values,
                      FlArena *arena, FlTile *tile)
{
    if (curve->step->in.dtype != FL_UINT8)
        return fl_tile_map_values(tile, on_values, curve, arena);
    FlLevelTable table;
    for (int c = 0; c < FL_MAX_CHANNELS; c++) {
        if (c == 0 || (curve->range && c < tile->image.channels))
            on_levels(curve, c, table.level[c]);
        else
            memcpy(table.level[c], table.level[0], sizeof table.level[c]);
    }
    return fl_tile_map_levels(tile, &table, arena);
}

static void blend_levels(const Curve *curve, int channel, uint8_t levels[256])
{
    (void)channel;
    FlBlend blend = fl_blend_by(curve->math, curve->amount);
    float pivot = curve->pivot;
    for (int i = 0; i < 256; i++)
        levels[i] = fl_blend_level((float)i, pivot, blend);
}

static void blend_values(const void *context, int channel, float *values, int count)
{
    (void)channel;
    const Curve *curve = context;
    fl_blend_values(values, count, curve->pivot, fl_blend_by(curve->math, curve->amount));
}

static FlStatus brightness(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    Curve curve = curve_of(step);
    return apply(&curve, blend_levels, blend_values, arena, tile);
}

void fl_draw_brightness(FlDraw *draw, double factor)
{
    static const FlPrimitive primitive = {
        .name = "brightness", .params = "factor", .defers = FL_PENDING_ALL, .run = brightness};
    FL_DRAW_STEP(draw, &primitive, factor);
}

static FlStatus contrast(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    Curve curve = curve_of(step);
    double sum = fl_grey_sum(&tile->image, curve.math);
    double count = (double)step->in.width * step->in.height;
    curve.pivot =
        curve.math == FL_MATH_PILLOW ? (float)floor(sum / count + 0.5) : (float)sum / (float)count;
    *tile = fl_tile_view(tile, wanted);
    return apply(&curve, blend_levels, blend_values, arena, tile);
}

void fl_draw_contrast(FlDraw *draw, double factor)
{
    static const FlPrimitive primitive = {
        .name = "contrast",
        .params = "factor",
        .defers = FL_PENDING_MIRROR,
        .source = fl_whole_input,
        .run = contrast,
    };
    FL_DRAW_STEP(draw, &primitive, factor);
}

static void posterize_levels(const Curve *curve, int channel, uint8_t levels[256])
{
    (void)channel;
    int kept = 0xff00 >> (int)curve->amount;
    for (int i = 0; i < 256; i++)
        levels[i] = i & kept;
}

static void posterize_values(const void *context, int channel, float *values, int count)
{
    (void)channel;
    const Curve *curve = context;
    float bands = (float)(1 << (int)curve->amount);
    for (int i = 0; i < count; i++) {
        float band = values[i] > 0 ? (float)(int)(fl_clamp_unit(values[i]) * bands) : 0;
        values[i] = (band < bands ? band : bands - 1) / bands;
    }
}

static FlStatus posterize(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    Curve curve = curve_of(step);
    return apply(&curve, posterize_levels, posterize_values, arena, tile);
}

void fl_draw_posterize(FlDraw *draw, int bits)
{
    static const FlPrimitive primitive = {
        .name = "posterize", .params = "bits", .defers = FL_PENDING_ALL, .run = posterize};
    if (bits < 0 || bits > 8)
        fl_draw_fail(draw, "posterize keeps 0 to 8 bits, not %d", bits);
    FL_DRAW_STEP(draw, &primitive, bits);
}

static void solarize_levels(const Curve *curve, int channel, uint8_t levels[256])
{
    (void)channel;
    double threshold = curve->math == FL_MATH_PILLOW ? curve->amount : (float)curve->amount;
    int first_inverted = (int)ceil(fmin(fmax(threshold, 0), 256));
    for (int i = 0; i < 256; i++)
        levels[i] = i < first_inverted ? i : 255 - i;
}

static void solarize_values(const void *context, int channel, float *values, int count)
{
    (void)channel;
    float threshold = (float)((const Curve *)context)->amount;
    for (int i = 0; i < count; i++)
        values[i] = values[i] >= threshold ? 1 - values[i] : values[i];
}

static FlStatus solarize(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    Curve curve = curve_of(step);
    return apply(&curve, solarize_levels, solarize_values, arena, tile);
}

void fl_draw_solarize(FlDraw *draw, double threshold)
{
    static const FlPrimitive primitive = {
        .name = "solarize", .params = "threshold", .defers = FL_PENDING_ALL, .run = solarize};
    FL_DRAW_STEP(draw, &primitive, threshold);
}

void fl_draw_invert(FlDraw *draw)
{
    static const FlPrimitive primitive = {
        .name = "invert", .params = "threshold", .defers = FL_PENDING_ALL, .run = solarize};
    FL_DRAW_STEP(draw, &primitive, -INFINITY);
}

static void stretch_levels(const Curve *curve, int channel, uint8_t levels[256])
{
    float least = curve->range[channel].least, spread = curve->range[channel].most - least;
    if (spread == 0) {
        for (int i = 0; i < 256; i++)
            levels[i] = i;
    } else if (curve->math == FL_MATH_PILLOW) {
        double scale = 255.0 / spread, offset = -least * scale;
        for (int i = 0; i < 256; i++)
            levels[i] = fl_to_level((float)(int)(i * scale + offset));
    } else if (curve->math == FL_MATH_TENSOR_V1) {
        for (int i = 0; i < 256; i++)
            levels[i] = fl_to_level(((float)i - least) * (1 / spread * 255));
    } else {
        for (int i = 0; i < 256; i++)
            levels[i] = fl_to_level(((float)i - least) / (spread * (float)(1.0 / 255)));
    }
}

static void stretch_values(const void *context, int channel, float *values, int count)
{
    FlExtremes range = ((const Curve *)context)->range[channel];
    if (range.least == range.most)
        range = (FlExtremes){0, 1};
    for (int i = 0; i < count; i++)
        values[i] = fl_clamp_unit((values[i] - range.least) / (range.most - range.least));
}

static FlStatus autocontrast(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    Curve curve = curve_of(step);
    FlExtremes range[FL_MAX_CHANNELS] = {0};
    for (int c = 0; c < tile->image.channels; c++)
        range[c] = fl_channel_range(&tile->image, c);
    curve.range = range;
    *tile = fl_tile_view(tile, wanted);
    return apply(&curve, stretch_levels, stretch_values, arena, tile);
}

void fl_draw_autocontrast(FlDraw *draw)
{
    static const FlPrimitive primitive = {
        .name = "autocontrast",
        .params = "",
        .defers = FL_PENDING_MIRROR,
        .source = fl_whole_input,
        .run = autocontrast,
    };
    FL_DRAW_STEP(draw, &primitive, 0);
}

/* Counts the levels that the pixels stand for, after any pending table. */
static void count_levels(const FlTile *tile, int channel, uint64_t counts[256])
{
    uint64_t stored[256];
    fl_histogram(&tile->image, channel, stored);
    memset(counts, 0, sizeof stored);
    for (int i = 0; i < 256; i++)
        counts[tile->levels ? tile->levels->level[channel][i] : i] += stored[i];
}

/* Pillow and torchvision agree: each level is given a share of all pixels but the brightest. */
static void equalize_levels(const uint64_t counts[256], uint64_t total, uint8_t levels[256])
{
    int brightest = 255;
    while (counts[brightest] == 0)
        brightest--;
    uint64_t share = (total - counts[brightest]) / 255, darker = share / 2;
    for (int i = 0; i < 256; darker += counts[i++])
        levels[i] = share == 0 ? (uint64_t)i : darker < 255 * share ? darker / share : 255;
}

static FlStatus equalize(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlLevelTable table;
    for (int c = 0; c < tile->image.channels; c++) {
        uint64_t counts[256];
        count_levels(tile, c, counts);
        equalize_levels(counts, (uint64_t)step->in.width * step->in.height, table.level[c]);
    }
    *tile = fl_tile_view(tile, wanted);
    return fl_tile_map_levels(tile, &table, arena);
}

void fl_draw_equalize(FlDraw *draw)
{
    static const FlPrimitive primitive = {
        .name = "equalize",
        .params = "",
        .defers = FL_PENDING_MIRROR | FL_PENDING_LEVELS,
        .source = fl_whole_input,
        .run = equalize,
    };
    if (draw->canvas.dtype != FL_UINT8)
        fl_draw_fail(draw, "equalize takes only uint8 images");
    FL_DRAW_STEP(draw, &primitive, 0);
}
