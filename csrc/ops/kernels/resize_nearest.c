/* Finds which input is the nearest to each output, with every library's own rounding. */
#include <math.h>

#include "base/numeric.h"
#include "ops/kernels/resize_taps.h"

static int nearest_on_tensors(const FlResize *resize, const FlResizeAxis *axis, int i)
{
    /* Up to this sum of output sides torch takes another kernel, which rounds differently. */
    enum { TORCH_SMALL_OUTPUT = 128 };
    float scale = (float)axis->in_size / (float)axis->out_size, position;
    bool exact = resize->filter == FL_FILTER_NEAREST_EXACT;
    bool small = resize->x.out_size + resize->y.out_size <= TORCH_SMALL_OUTPUT;
    if (resize->dialect == FL_RESIZE_TENSORFLOW || (exact && small))
        position = ((float)i + 0.5f) * scale;
    else if (exact)
        position = fmaf(scale, (float)i + 0.5f, -0.5f) + 0.5f;
    else
        position = (float)i * scale;
    return fl_min((int)position, axis->in_size - 1);
}

FlSpan fl_pick_nearest(const FlResize *resize, const FlResizeAxis *axis, FlSpan outputs, int *picks)
{
    if (resize->dialect != FL_RESIZE_PILLOW) {
        int start = nearest_on_tensors(resize, axis, outputs.start);
        for (int i = outputs.start; picks && i < outputs.end; i++)
            picks[i - outputs.start] = nearest_on_tensors(resize, axis, i) - start;
        return (FlSpan){start, nearest_on_tensors(resize, axis, outputs.end - 1) + 1};
    }
    /* Pillow adds up the steps, so a position holds the rounding errors of all before it. */
    double scale = fl_axis_scale(axis);
    double position = fl_axis_origin(axis) + scale * 0.5;
    for (int i = 0; i < outputs.start; i++)
        position += scale;
    int start = fl_min((int)position, axis->in_size - 1), pick = start;
    for (int i = outputs.start; i < outputs.end; i++) {
        pick = fl_min((int)position, axis->in_size - 1);
        position += scale;
        if (picks)
            picks[i - outputs.start] = pick - start;
    }
    return (FlSpan){start, pick + 1};
}
