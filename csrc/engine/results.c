#include "engine/results.h"

#include <stdio.h>
#include <string.h>

static FlStatus invalid(FlTrace *trace, const char *message)
{
    snprintf(trace->message, sizeof trace->message, "%s", message);
    return FL_INVALID;
}

static FlStatus write_mask(FlTile tile, int64_t *to, FlArena *arena)
{
    if (fl_tile_settle(&tile, 0, arena) != FL_OK)
        return FL_NO_MEMORY;
    int width = tile.image.width;
    for (int y = 0; y < tile.image.height; y++, to += width) {
        const uint8_t *row = fl_image_row(&tile.image, 0, y);
        if (tile.image.depth == 1)
            for (int x = 0; x < width; x++)
                to[x] = row[x];
        else
            for (int x = 0; x < width; x++)
                to[x] = ((const int32_t *)row)[x];
    }
    return FL_OK;
}

static FlStatus write_boxes(FlBatch *batch, int slot, int output, const FlBoxes *boxes)
{
    bool corners = batch->outputs[output].role == FL_ROLE_BOXES;
    void *to = fl_batch_place(batch, slot, output, (FlShape){1, boxes->count, corners ? 4 : 1});
    if (!to)
        return FL_NO_MEMORY;
    for (int i = 0; i < boxes->count; i++) {
        if (corners)
            memcpy((float *)to + 4 * i, boxes->corners[i], sizeof boxes->corners[i]);
        else
            ((int64_t *)to)[i] = boxes->origin[i];
    }
    return FL_OK;
}

FlStatus fl_write_results(FlBatch *batch, int slot, FlTrace *trace, FlArena *arena)
{
    FlStatus status = FL_OK;
    for (int k = 0, view = 0; k < batch->output_count && status == FL_OK; k++) {
        const FlOutput *output = &batch->outputs[k];
        if (output->role == FL_ROLE_BOXES || output->role == FL_ROLE_BOX_ORIGIN) {
            status = write_boxes(batch, slot, k, &trace->boxes);
            continue;
        }
        bool is_mask = output->role == FL_ROLE_MASK;
        const FlStep *step = is_mask                    ? trace->mask
                             : view < trace->view_count ? trace->views[view++]
                                                        : NULL;
        if (!step || (!is_mask && (step->out.dtype == FL_UINT8) != (output->dtype == FL_UINT8)))
            return invalid(trace, "the transform's results do not match the batch's outputs");
        FlShape shape = {step->out.channels, step->out.height, step->out.width};
        if (fl_batch_pack(batch, slot, k, shape, &step->tile))
            continue;
        void *to = fl_batch_place(batch, slot, k, shape);
        if (!to)
            return FL_NO_MEMORY;
        FlEmitTarget target = {to, output->dtype, output->interleaved, false};
        status =
            is_mask ? write_mask(step->tile, to, arena) : fl_tile_emit(step->tile, target, arena);
    }
    return status;
}
