#include "codec/jpeg/progressive/read.h"

#include "codec/jpeg/progressive/sweep.h"

bool fl_jpeg_probe_progressive(FlJpegProgressive *jpeg, FlBytes file)
{
    jpeg->file = file;
    return fl_jpeg_parse_frame(&jpeg->header, &jpeg->defined, file.data, file.size) &&
           jpeg->defined.is_progressive;
}

static FlStatus render(FlJpegSweep *sweep, const FlJpegVisit *visit, FlArena *arena)
{
    FlJpegRenderer renderer;
    if (!fl_jpeg_renderer_init(&renderer, sweep->header, visit->region, visit->shrink, visit->image,
                               arena) ||
        !fl_jpeg_sweep_init(sweep, &renderer, arena))
        return FL_NO_MEMORY;
    for (int row = renderer.mcus.y; row < renderer.mcus.y + renderer.mcus.height; row++) {
        const int16_t *blocks = fl_jpeg_sweep_row(sweep, row);
        if (!blocks)
            return FL_DECLINED;
        fl_jpeg_render_row(&renderer, row, blocks);
    }
    return fl_jpeg_sweep_finish(sweep) ? FL_OK : FL_DECLINED;
}

FlStatus fl_jpeg_read_progressive(FlJpegProgressive *jpeg, FlJpegVisit *visit, FlArena *arena)
{
    FlJpegScript script;
    FlStatus status = fl_jpeg_read_script(&script, &jpeg->header, jpeg->defined, arena);
    if (status != FL_OK)
        return status;
    FlJpegGrid grid;
    fl_jpeg_grid_init(&grid, &jpeg->header, &script);
    FlJpegSweep sweep = {.header = &jpeg->header, .grid = &grid};
    visit->indexed = visit->index.data && visit->index.size == grid.size &&
                     visit->index.data[0] == FL_JPEG_REGULAR;
    if (visit->indexed) {
        sweep.index = visit->index.data;
    } else if (visit->builds_index) {
        sweep.new_index = fl_arena_alloc(arena, grid.size);
        if (!sweep.new_index)
            return FL_NO_MEMORY;
        memset(sweep.new_index, 0, grid.size);
        sweep.new_index[0] = FL_JPEG_REGULAR;
        visit->index = (FlBytes){sweep.new_index, grid.size};
    }
    return render(&sweep, visit, arena);
}
