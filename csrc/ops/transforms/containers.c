/* Implements RandomApply, RandomChoice, RandomOrder and MultiView. */
#include "ops/program.h"
#include "ops/variates.h"

enum { PROBABILITY };

static void draw_random_apply(const FlNode *node, FlDraw *draw)
{
    float value = fl_torch_rand(&draw->random), p = (float)node->arg[PROBABILITY];
    if (value < p || (value == p && p > 0 && node->reference.version == 1))
        fl_draw_children(node, draw);
}

FL_OP(random_apply, .params = "p", .is_random = true, .draw = draw_random_apply)

/* Chooses as random.choices does. */
static int choose_like_python(const FlNode *node, FlRandom *random)
{
    double total = 0;
    for (int i = 0; i < node->list_length; i++)
        total += node->list[i];
    double point = fl_random_double(random, FL_GENERATOR_PYTHON) * total, reached = 0;
    int chosen = 0;
    while (chosen < node->child_count - 1 && (reached += node->list[chosen]) <= point)
        chosen++;
    return chosen;
}

/* The list holds the weights. The hash chooses in v1's way for both versions. */
static void draw_random_choice(const FlNode *node, FlDraw *draw)
{
    int chosen = draw->random.twisters && node->reference.version == 2
                     ? fl_torch_multinomial(&draw->random, node->list, node->list_length)
                     : choose_like_python(node, &draw->random);
    fl_draw_node(&node->children[chosen], draw);
}

FL_OP(random_choice, .params = "", .is_random = true, .draw = draw_random_choice)

/* Orders 0 .. count-1 as random.shuffle does. */
static void shuffle_like_python(FlRandom *random, int *items, int count)
{
    for (int i = 0; i < count; i++)
        items[i] = i;
    for (int i = count - 1; i > 0; i--) {
        int other = fl_python_randrange(random, i + 1), item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

static void draw_random_order(const FlNode *node, FlDraw *draw)
{
    int *order = fl_draw_alloc(draw, node->child_count * sizeof *order);
    if (!order)
        return;
    if (node->reference.version == 1)
        shuffle_like_python(&draw->random, order, node->child_count);
    else
        fl_torch_randperm(&draw->random, order, node->child_count);
    for (int i = 0; i < node->child_count; i++)
        fl_draw_node(&node->children[order[i]], draw);
}

FL_OP(random_order, .params = "", .is_random = true, .draw = draw_random_order)

static void draw_multi_view(const FlNode *node, FlDraw *draw)
{
    FlStep **views = fl_draw_alloc(draw, node->child_count * sizeof *views);
    FlStep *start = draw->trace->views[0];
    if (!views)
        return;
    for (int i = 0; i < node->child_count; i++) {
        views[i] = start;
        fl_draw_set_views(draw, &views[i], 1);
        fl_draw_node(&node->children[i], draw);
        views[i] = draw->trace->views[0];
    }
    fl_draw_set_views(draw, views, node->child_count);
}

FL_OP(multi_view, .params = "", .makes_views = true, .draw = draw_multi_view)
