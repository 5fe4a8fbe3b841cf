#include "ops/head.h"

#include <string.h>

#include "ops/kernels/resize.h"

static bool is_fixed(const FlNode *node)
{
    return !node->op->is_random && node->child_count == 0 && !node->op->makes_views;
}

int fl_head_length(const FlNode *root)
{
    if (root->op->draw != fl_draw_children)
        return 0;
    int length = 0;
    for (int i = 0; i < root->child_count && is_fixed(&root->children[i]); i++)
        if (!root->children[i].op->only_maps_values)
            length = i + 1;
    return length;
}

FlHash fl_head_hash(const FlNode *root)
{
    int pillow_rule = fl_resize_pillow_rule();
    FlHash hash = fl_hash(&pillow_rule, sizeof pillow_rule, 0);
    for (const FlNode *node = root->children; node < root->children + root->head_length; node++) {
        int reference[] = {node->reference.version, node->reference.on_tensor};
        hash = fl_hash_onto(hash, node->op->name, strlen(node->op->name));
        hash = fl_hash_onto(hash, reference, sizeof reference);
        hash = fl_hash_onto(hash, node->arg, sizeof node->arg);
        if (node->list_length > 0)
            hash = fl_hash_onto(hash, node->list, node->list_length * sizeof *node->list);
    }
    return hash;
}

/* Floats that are still only a table over uint8 pixels cost nothing to make again, and would take
 * four times the memory. */
FlStep *fl_head_cut(const FlTrace *trace)
{
    FlStep *step = trace->head;
    while (step->out.dtype != FL_UINT8 && step->primitive && step->other_count == 0 &&
           step->primitive->defers & FL_PENDING_VALUES)
        step = step->input;
    return step->out.dtype == FL_UINT8 ? step : trace->head;
}
