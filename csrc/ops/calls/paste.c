/* Puts two images together: Image.paste without a mask, and Image.blend. */
#include <math.h>

#include "ops/calls.h"
#include "ops/chains.h"

enum { LEFT, TOP, WIDTH, HEIGHT };

static FlRect pasted_part(const FlStep *step, FlRect wanted)
{
    FlRect part = fl_rect_intersect(fl_call_rect(step->arg), wanted);
    part.x -= (int)step->arg[LEFT];
    part.y -= (int)step->arg[TOP];
    return part;
}

static FlStatus paste(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    /* A row of pastes, as in a mosaic, shares the pixels that the first one made. */
    bool is_private = step->input->primitive == step->primitive && step->input->uses == 1;
    if (!is_private && fl_tile_make_writable(tile, arena) != FL_OK)
        return FL_NO_MEMORY;
    FlRect seen = fl_rect_intersect(fl_call_rect(step->arg), wanted);
    if (fl_rect_is_empty(seen))
        return FL_OK;
    size_t mark = fl_arena_mark(arena);
    FlTile other = fl_step_result(step->others[0], pasted_part(step, wanted));
    if (fl_tile_settle(&other, 0, arena) != FL_OK)
        return FL_NO_MEMORY;
    FlImage hole = fl_tile_part(tile, wanted, seen).image;
    fl_image_copy(&other.image, &hole);
    fl_arena_rewind(arena, mark);
    return FL_OK;
}

static const FlPrimitive paste_step = {
    .name = "paste",
    .params = "left top width height",
    .defers = FL_PENDING_TABLES,
    .other_source = pasted_part,
    .run = paste,
};

static void call_paste(const FlCall *call, FlDraw *draw)
{
    FlCanvas other = call->operands[0]->out;
    if (other.channels != draw->canvas.channels || other.dtype != draw->canvas.dtype)
        fl_draw_fail(draw, "the images differ in channels or type");
    FL_DRAW_STEP(draw, &paste_step, call->arg[LEFT], call->arg[TOP], other.width, other.height);
    fl_draw_join(draw, call->operands, 1);
}

FL_CALL(paste, .params = "left top", .operand_count = 1, .add = call_paste)

static void call_blend(const FlCall *call, FlDraw *draw)
{
    if (!fl_same_canvas(draw->canvas, call->operands[0]->out) || fabs(call->arg[0]) > 1e6)
        fl_draw_fail(draw, "blending takes images of one size and mode, and a moderate weight");
    fl_draw_cross_fade(draw, fl_chain_end(draw), call->operands[0], call->arg[0]);
}

FL_CALL(blend, .params = "alpha", .operand_count = 1, .takes = FL_TAKES_UINT8, .add = call_blend)
