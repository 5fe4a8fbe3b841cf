#include "ops/kernels/rows.h"

#include "ops/kernels/rows_kernels.h"

void fl_mirror(const FlImage *source, const FlImage *result)
{
    const FlRowKernels *kernels = fl_row_kernels();
    for (int c = 0; c < source->channels; c++)
        for (int y = 0; y < source->height; y++)
            kernels->reverse(fl_image_row(source, c, y), source->width, source->depth,
                             fl_image_row(result, c, y));
}

static void look_up_plane(const FlImage *source, int channel, const void *values,
                          const FlImage *result)
{
    const FlRowKernels *kernels = fl_row_kernels();
    FlRowTable table;
    kernels->arrange(values, result->depth, &table);
    for (int y = 0; y < source->height; y++)
        kernels->look_up(fl_image_row(source, channel, y), source->width, &table, result->depth,
                         fl_image_row(result, channel, y));
}

void fl_look_up_levels(const FlImage *source, const FlLevelTable *table, const FlImage *result)
{
    for (int c = 0; c < source->channels; c++)
        look_up_plane(source, c, table->level[c], result);
}

void fl_look_up_values(const FlImage *source, const FlValueTable *table, const FlImage *result)
{
    for (int c = 0; c < source->channels; c++)
        look_up_plane(source, c, table->value[c], result);
}
