/* Implements the conversions between types, and Normalize. They round after each operation, as
 * torch does. */
#include "ops/calls.h"

static void round_all(FlDType dtype, float *values, int count)
{
    for (int i = 0; dtype != FL_FLOAT32 && i < count; i++)
        values[i] = fl_round_to(dtype, values[i]);
}

enum { DTYPE, SCALING };
/* The order is shared with fastloader/transforms/_trace.py. */
enum { UNSCALED, DIVIDED, MULTIPLIED };

static FlCanvas to_float_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.dtype = (FlDType)step->arg[DTYPE];
    return canvas;
}

static void convert_values(const void *context, int channel, float *values, int count)
{
    (void)channel;
    const FlStep *step = context;
    if (step->arg[SCALING] == DIVIDED)
        for (int i = 0; i < count; i++)
            values[i] /= 255.0f;
    else if (step->arg[SCALING] == MULTIPLIED)
        for (int i = 0; i < count; i++)
            values[i] *= (float)(1.0 / 255);
    round_all(step->out.dtype, values, count);
}

static FlStatus to_float(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    return fl_tile_map_values(tile, convert_values, step, arena);
}

static const FlPrimitive to_float_step = {
    .name = "to_float",
    .params = "dtype scaling",
    .defers = FL_PENDING_ALL,
    .canvas = to_float_canvas,
    .run = to_float,
};

static void draw_to_float(const FlNode *node, FlDraw *draw)
{
    FL_DRAW_STEP(draw, &to_float_step, node->arg[DTYPE], node->arg[SCALING]);
}

FL_OP(to_float, .params = "dtype scaling", .only_maps_values = true, .draw = draw_to_float)

enum { SCALED };

static FlCanvas to_uint8_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.dtype = FL_UINT8;
    return canvas;
}

static FlStatus to_uint8(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlImage floats = tile->image;
    if (!fl_tile_renew(tile, floats.channels, 1, arena))
        return FL_NO_MEMORY;
    float scale = step->arg[SCALED] != 0 ? FL_UNIT_TO_LEVEL : 1;
    for (int c = 0; c < floats.channels; c++) {
        for (int y = 0; y < floats.height; y++) {
            const float *from = (const float *)fl_image_row(&floats, c, y);
            uint8_t *to = fl_image_row(&tile->image, c, y);
            for (int x = 0; x < floats.width; x++) {
                /* Values out of range wrap around, as torch's do. */
                float value = fl_round_to(step->in.dtype, from[x] * scale);
                to[x] = value > -1e9f && value < 1e9f ? (uint8_t)(int32_t)value : 0;
            }
        }
    }
    return FL_OK;
}

static const FlPrimitive to_uint8_step = {
    .name = "to_uint8",
    .params = "scaled",
    .defers = FL_PENDING_MIRROR,
    .canvas = to_uint8_canvas,
    .run = to_uint8,
};

static void draw_to_uint8(const FlNode *node, FlDraw *draw)
{
    FL_DRAW_STEP(draw, &to_uint8_step, node->arg[SCALED]);
}

FL_OP(to_uint8, .params = "scaled", .draw = draw_to_uint8)

enum { MEAN, STD = MEAN + FL_MAX_CHANNELS };
#define NORMALIZE_PARAMS "mean0 mean1 mean2 std0 std1 std2"

static void normalize_values(const void *context, int channel, float *values, int count)
{
    const FlStep *step = context;
    FlDType dtype = step->in.dtype;
    float mean = fl_round_to(dtype, (float)step->arg[MEAN + channel]);
    float std = fl_round_to(dtype, (float)step->arg[STD + channel]);
    for (int i = 0; i < count; i++)
        values[i] -= mean;
    round_all(dtype, values, count);
    for (int i = 0; i < count; i++)
        values[i] /= std;
    round_all(dtype, values, count);
}

static FlStatus normalize(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    return fl_tile_map_values(tile, normalize_values, step, arena);
}

static const FlPrimitive normalize_step = {
    .name = "normalize",
    .params = NORMALIZE_PARAMS,
    .defers = FL_PENDING_ALL,
    .run = normalize,
};

static void draw_normalize(const FlNode *node, FlDraw *draw)
{
    fl_draw_step(draw, &normalize_step, node->arg);
}

FL_OP(normalize, .params = NORMALIZE_PARAMS, .only_maps_values = true, .draw = draw_normalize)

static void call_to_float(const FlCall *call, FlDraw *draw)
{
    fl_draw_step(draw, &to_float_step, call->arg);
}

FL_CALL(to_float, .params = "dtype scaling", .add = call_to_float)

static void call_to_uint8(const FlCall *call, FlDraw *draw)
{
    fl_draw_step(draw, &to_uint8_step, call->arg);
}

FL_CALL(to_uint8, .params = "scaled", .takes = FL_TAKES_FLOATS, .add = call_to_uint8)

static void call_normalize(const FlCall *call, FlDraw *draw)
{
    fl_draw_step(draw, &normalize_step, call->arg);
}

FL_CALL(normalize, .params = NORMALIZE_PARAMS, .takes = FL_TAKES_FLOATS, .add = call_normalize)

enum { OPERATOR, OPERAND };
/* The order is shared with fastloader/transforms/_trace.py. */
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE };

static void calculate_values(const void *context, int channel, float *values, int count)
{
    const FlStep *step = context;
    int kind = (int)step->arg[OPERATOR];
    float operand = (float)step->arg[OPERAND + channel];
    for (int i = 0; i < count; i++)
        values[i] = kind == ADD        ? values[i] + operand
                    : kind == SUBTRACT ? values[i] - operand
                    : kind == MULTIPLY ? values[i] * operand
                                       : values[i] / operand;
}

static FlStatus calculate(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    return fl_tile_map_values(tile, calculate_values, step, arena);
}

static const FlPrimitive arithmetic_step = {
    .name = "arithmetic",
    .params = "operator operand0 operand1 operand2",
    .defers = FL_PENDING_ALL,
    .run = calculate,
};

static void call_arithmetic(const FlCall *call, FlDraw *draw)
{
    fl_draw_step(draw, &arithmetic_step, call->arg);
}

FL_CALL(arithmetic, .params = "operator operand0 operand1 operand2", .takes = FL_TAKES_FLOAT32,
        .add = call_arithmetic)
