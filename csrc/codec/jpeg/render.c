#include "codec/jpeg/render.h"

#include <string.h>

#include "base/numeric.h"
#include "codec/jpeg/block.h"

/* This follows libjpeg, which shrinks the chroma of 4:2:0 less, and then need not upsample it. */
static void choose_sampling(FlJpegRenderer *renderer, int shrink)
{
    const FlJpegHeader *header = renderer->header;
    int luma_side = 8 / shrink;
    int chroma_side = header->luma_rows == 2 && shrink > 1 ? 2 * luma_side : luma_side;
    renderer->plane[0].block_side = luma_side;
    renderer->plane[1].block_side = renderer->plane[2].block_side = chroma_side;
    renderer->mcu_width = header->luma_columns * luma_side;
    renderer->mcu_height = header->luma_rows * luma_side;
    renderer->halved_x = renderer->mcu_width > chroma_side;
    renderer->halved_y = renderer->mcu_height > chroma_side;
    renderer->chroma_width = fl_divide_up(header->width * chroma_side, 8 * header->luma_columns);
    renderer->chroma_height = fl_divide_up(header->height * chroma_side, 8 * header->luma_rows);
    renderer->smooth = renderer->halved_x && luma_side > 1 && renderer->chroma_width > 2;
}

/* Interpolation reaches as far as the next pixel's chroma. */
static FlRect needed_mcus(const FlJpegRenderer *renderer)
{
    FlRect region = renderer->region;
    int reach_x = renderer->smooth, reach_y = renderer->smooth && renderer->halved_y;
    int left = fl_max(region.x - reach_x, 0) / renderer->mcu_width;
    int top = fl_max(region.y - reach_y, 0) / renderer->mcu_height;
    int right = fl_divide_up(region.x + region.width + reach_x, renderer->mcu_width);
    int bottom = fl_divide_up(region.y + region.height + reach_y, renderer->mcu_height);
    return (FlRect){left, top, fl_min(right, renderer->header->mcu_columns) - left,
                    fl_min(bottom, renderer->header->mcu_rows) - top};
}

static bool init_plane(FlJpegRenderer *renderer, int c, FlArena *arena)
{
    FlJpegPlane *plane = &renderer->plane[c];
    for (int k = 0; k < 64; k++)
        plane->quantiser[fl_jpeg_slots[k]] = (int16_t)renderer->header->component[c].quantiser[k];
    int width = (renderer->mcus.width + 1) * (c ? plane->block_side : renderer->mcu_width);
    /* Vertical interpolation also needs the end of the MCU row before. */
    int rows = (c ? plane->block_side : renderer->mcu_height) << renderer->halved_y;
    plane->row_mask = rows - 1;
    /* An odd count of cache lines spreads the rows over the sets. */
    plane->stride = (ptrdiff_t)(fl_round_up(width + 2, 64) | 64);
    plane->samples = fl_arena_alloc(arena, rows * plane->stride + FL_JPEG_ROW_SLACK);
    plane->upsampled = fl_arena_alloc(arena, renderer->region.width + 2 + FL_JPEG_ROW_SLACK);
    return plane->samples && plane->upsampled;
}

bool fl_jpeg_renderer_init(FlJpegRenderer *renderer, const FlJpegHeader *header, FlRect region,
                           int shrink, const FlImage *image, FlArena *arena)
{
    *renderer = (FlJpegRenderer){.header = header,
                                 .kernels = fl_jpeg_kernels(),
                                 .image = *image,
                                 .region = region,
                                 .next_row = region.y};
    choose_sampling(renderer, shrink);
    renderer->mcus = needed_mcus(renderer);
    for (int c = 0; c < header->components; c++) {
        if (!init_plane(renderer, c, arena))
            return false;
    }
    return true;
}

static uint8_t *sample_row(const FlJpegPlane *plane, int y)
{
    return plane->samples + (y & plane->row_mask) * plane->stride;
}

/* `columns` counts the component's blocks across an MCU. */
static void transform_blocks(const FlJpegRenderer *renderer, const FlJpegPlane *plane,
                             const int16_t *blocks, int columns, int y)
{
    ptrdiff_t mcu = renderer->header->mcu_blocks * 64;
    FlJpegBlockRow row = {.blocks = blocks,
                          .second = columns == 2 ? 64 : mcu,
                          .next_pair = columns == 2 ? mcu : 2 * mcu,
                          .pairs = fl_divide_up(renderer->mcus.width * columns, 2),
                          .quantiser = plane->quantiser,
                          .samples = sample_row(plane, y),
                          .stride = plane->stride};
    renderer->kernels->inverse_dct[__builtin_ctz(plane->block_side)](&row);
}

/* Beyond the image's sides, interpolation sees the outermost sample again. */
static void extend_chroma(const FlJpegRenderer *renderer, const FlJpegPlane *plane, int top)
{
    FlRect mcus = renderer->mcus;
    int end = renderer->chroma_width - mcus.x * plane->block_side;
    for (int y = top; y < top + plane->block_side; y++) {
        uint8_t *row = sample_row(plane, y);
        if (mcus.x == 0)
            row[-1] = row[0];
        if (mcus.x + mcus.width == renderer->header->mcu_columns)
            row[end] = row[end - 1];
    }
}

static void transform_mcus(const FlJpegRenderer *renderer, int mcu_row, const int16_t *blocks)
{
    const FlJpegHeader *header = renderer->header;
    FlRect region = renderer->region;
    int side = renderer->plane[0].block_side;
    for (int i = 0; i < header->luma_rows; i++, blocks += header->luma_columns * 64) {
        int y = mcu_row * renderer->mcu_height + i * side;
        if (y + side > region.y && y < region.y + region.height)
            transform_blocks(renderer, &renderer->plane[0], blocks, header->luma_columns, y);
    }
    for (int c = 1; c < renderer->image.channels; c++, blocks += 64) {
        const FlJpegPlane *plane = &renderer->plane[c];
        transform_blocks(renderer, plane, blocks, 1, mcu_row * plane->block_side);
        if (renderer->smooth)
            extend_chroma(renderer, plane, mcu_row * plane->block_side);
    }
}

/* Returns the chroma for a row of the region, `x` pixels from the first MCU column. */
static const uint8_t *chroma_row(const FlJpegRenderer *renderer, const FlJpegPlane *plane, int x,
                                 int y)
{
    const uint8_t *near = sample_row(plane, y >> renderer->halved_y) + (x >> renderer->halved_x);
    if (!renderer->halved_x)
        return near;
    int count = fl_divide_up(renderer->region.width + x % 2, 2);
    if (!renderer->smooth) {
        for (int i = 0; i < count; i++)
            plane->upsampled[2 * i] = plane->upsampled[2 * i + 1] = near[i];
    } else if (renderer->halved_y) {
        int other = fl_clamp(y / 2 + (y % 2 ? 1 : -1), 0, renderer->chroma_height - 1);
        FlJpegUpsampling rows = {near, sample_row(plane, other) + x / 2, count, 8, 7};
        renderer->kernels->upsample(&rows, plane->upsampled);
    } else {
        renderer->kernels->upsample(&(FlJpegUpsampling){near, near, count, 4, 8}, plane->upsampled);
    }
    return plane->upsampled + x % 2;
}

static void emit_row(const FlJpegRenderer *renderer, int y)
{
    const FlImage *image = &renderer->image;
    int x = renderer->region.x - renderer->mcus.x * renderer->mcu_width,
        row = y - renderer->region.y;
    const uint8_t *luma = sample_row(&renderer->plane[0], y) + x;
    if (image->channels == 1) {
        memcpy(fl_image_row(image, 0, row), luma, image->width);
        return;
    }
    const uint8_t *ycbcr[3] = {luma, chroma_row(renderer, &renderer->plane[1], x, y),
                               chroma_row(renderer, &renderer->plane[2], x, y)};
    uint8_t *rgb[3] = {fl_image_row(image, 0, row), fl_image_row(image, 1, row),
                       fl_image_row(image, 2, row)};
    renderer->kernels->to_rgb(ycbcr, rgb, image->width);
}

void fl_jpeg_render_row(FlJpegRenderer *renderer, int mcu_row, const int16_t *blocks)
{
    transform_mcus(renderer, mcu_row, blocks);
    int end = renderer->region.y + renderer->region.height;
    /* With halved chroma, the last row of pixels waits for the chroma below it. */
    if (mcu_row + 1 < renderer->mcus.y + renderer->mcus.height)
        end = fl_min(end, (mcu_row + 1) * renderer->mcu_height - renderer->halved_y);
    for (; renderer->next_row < end; renderer->next_row++)
        emit_row(renderer, renderer->next_row);
}
