/* Sends each uint8 value through the caller's table: Image.point, and its like for floats. */
#include "ops/calls.h"

static FlStatus point(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    FlLevelTable table;
    const uint8_t *levels = step->data;
    for (size_t c = 0; c < FL_MAX_CHANNELS; c++)
        memcpy(table.level[c], levels + c * 256 % step->data_size, sizeof table.level[c]);
    return fl_tile_map_levels(tile, &table, arena);
}

static const FlPrimitive point_step = {
    .name = "point",
    .params = "",
    .defers = FL_PENDING_ALL,
    .run = point,
};

static FlCanvas float_canvas(const FlStep *step)
{
    FlCanvas canvas = step->in;
    canvas.dtype = FL_FLOAT32;
    return canvas;
}

static void look_up_values(const void *context, int channel, float *values, int count)
{
    const FlStep *step = context;
    const float *table = step->data;
    table += (size_t)channel * 256 % (step->data_size / sizeof *table);
    for (int i = 0; i < count; i++)
        values[i] = table[(int)values[i]];
}

static FlStatus look_up(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    (void)wanted;
    return fl_tile_map_values(tile, look_up_values, step, arena);
}

static const FlPrimitive look_up_step = {
    .name = "look_up",
    .params = "",
    .defers = FL_PENDING_ALL,
    .canvas = float_canvas,
    .run = look_up,
};

static void add_table(const FlCall *call, FlDraw *draw, const FlPrimitive *primitive, size_t depth)
{
    if (call->data_size != 256 * depth && call->data_size != 256 * depth * draw->canvas.channels)
        fl_draw_fail(draw, "a table has 256 values, or that many for each channel");
    FL_DRAW_STEP(draw, primitive, 0);
    fl_draw_attach(draw, call->data, call->data_size);
}

static void call_point(const FlCall *call, FlDraw *draw)
{
    add_table(call, draw, &point_step, 1);
}

FL_CALL(point, .params = "", .takes = FL_TAKES_UINT8, .add = call_point)

static void call_look_up(const FlCall *call, FlDraw *draw)
{
    add_table(call, draw, &look_up_step, sizeof(float));
}

FL_CALL(look_up, .params = "", .takes = FL_TAKES_UINT8, .add = call_look_up)
