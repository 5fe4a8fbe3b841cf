#include "ops/draft.h"

#include <math.h>

#include "base/numeric.h"
#include "ops/geometry.h"

enum { MAX_SHRINK = 8, RESAMPLING_LEFT = 2, MAX_LEAD = 8 };

/* A box is a part of the shrunk image, whose edges need not fall between pixels. */
typedef struct Box {
    double left, top, right, bottom;
} Box;

static bool is_used_once(const FlTrace *trace, const FlStep *step)
{
    int uses = 0;
    for (const FlStep *other = trace->first; other; other = other->next) {
        uses += other->input == step;
        for (int i = 0; i < other->other_count; i++)
            uses += other->others[i] == step;
    }
    for (int i = 0; i < trace->view_count; i++)
        uses += trace->views[i] == step;
    return uses == 1;
}

/* Lists the steps from `first` to a resize, if only crops and flips come between. Returns how
 * many. */
static int lead_to_resize(const FlTrace *trace, FlStep *first, FlStep **lead)
{
    int count = 0;
    for (FlStep *step = first; step && count < MAX_LEAD; step = step->next) {
        if (count > 0 && step->input != lead[count - 1])
            continue;
        lead[count++] = step;
        const FlPrimitive *primitive = step->primitive;
        if (primitive == &fl_resize_step)
            return step->arg[FL_RESIZE_DIALECT] == FL_RESIZE_PILLOW ? count : 0;
        bool keeps_values = primitive == &fl_crop_step || primitive == &fl_horizontal_flip_step ||
                            primitive == &fl_vertical_flip_step;
        if (!keeps_values || !is_used_once(trace, step))
            return 0;
    }
    return 0;
}

static int shrink_allowed_by(const FlStep *resize)
{
    int ratio =
        fl_min(resize->in.width / resize->out.width, resize->in.height / resize->out.height);
    int shrink = MAX_SHRINK;
    while (shrink > 1 && shrink * RESAMPLING_LEFT > ratio)
        shrink /= 2;
    return shrink;
}

/* Crops to the whole pixels around the old crop, which becomes the box. */
static Box shrink_crop(FlStep *step, Box box, int shrink)
{
    double *arg = step->arg;
    double left = box.left + arg[FL_CROP_LEFT] / shrink, top = box.top + arg[FL_CROP_TOP] / shrink;
    double right = left + arg[FL_CROP_WIDTH] / shrink, bottom = top + arg[FL_CROP_HEIGHT] / shrink;
    double x = floor(left), y = floor(top);
    arg[FL_CROP_LEFT] = x;
    arg[FL_CROP_TOP] = y;
    arg[FL_CROP_WIDTH] = ceil(right) - x;
    arg[FL_CROP_HEIGHT] = ceil(bottom) - y;
    return (Box){left - x, top - y, right - x, bottom - y};
}

static void shrink_lead(FlStep **lead, int count, FlCanvas full, int shrink)
{
    Box box = {0, 0, (double)full.width / shrink, (double)full.height / shrink};
    for (int i = 0; i < count; i++) {
        FlStep *step = lead[i];
        FlCanvas in = step->in = step->input->out;
        if (step->primitive == &fl_crop_step)
            box = shrink_crop(step, box, shrink);
        else if (step->primitive == &fl_horizontal_flip_step)
            box = (Box){in.width - box.right, box.top, in.width - box.left, box.bottom};
        else if (step->primitive == &fl_vertical_flip_step)
            box = (Box){box.left, in.height - box.bottom, box.right, in.height - box.top};
        else
            memcpy(&step->arg[FL_RESIZE_BOX], &box, sizeof box);
        step->out = step->primitive->canvas ? step->primitive->canvas(step) : in;
    }
}

int fl_trace_draft(FlTrace *trace)
{
    FlStep *source = trace->image_source, *lead[MAX_LEAD];
    int shrink = MAX_SHRINK;
    for (int i = 0; i < trace->view_count; i++)
        if (trace->views[i] == source)
            return 1;
    for (FlStep *step = source->next; step && shrink > 1; step = step->next) {
        for (int i = 0; i < step->other_count; i++)
            if (step->others[i] == source)
                return 1;
        if (step->input == source) {
            int count = lead_to_resize(trace, step, lead);
            shrink = count ? fl_min(shrink, shrink_allowed_by(lead[count - 1])) : 1;
        }
    }
    if (shrink == 1)
        return 1;

    FlCanvas full = source->out;
    source->out.width = fl_divide_up(full.width, shrink);
    source->out.height = fl_divide_up(full.height, shrink);
    for (FlStep *step = source->next; step; step = step->next)
        if (step->input == source)
            shrink_lead(lead, lead_to_resize(trace, step, lead), full, shrink);
    return shrink;
}
