/* Implements torchvision's and timm's RandomErasing. */
#include <math.h>

#include "ops/calls.h"
#include "ops/geometry.h"
#include "ops/kernels/noise.h"
#include "ops/variates.h"

#define PATCH_PARAMS "top left height width"
enum { TOP, LEFT, HEIGHT, WIDTH, COLOR };
/* The noise comes from a twister, which is the step's data. */
enum { SEED = COLOR };

static FlRect patch_of(const FlStep *step)
{
    const double *arg = step->arg;
    return (FlRect){(int)arg[LEFT], (int)arg[TOP], (int)arg[WIDTH], (int)arg[HEIGHT]};
}

static void paint_row(void *row, int width, FlDType dtype, float value)
{
    if (dtype == FL_UINT8) {
        memset(row, (int)value, width);
        return;
    }
    value = fl_round_to(dtype, value);
    for (int x = 0; x < width; x++)
        ((float *)row)[x] = value;
}

static FlStatus erase(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlRect seen = fl_rect_intersect(patch_of(step), wanted);
    if (fl_rect_is_empty(seen))
        return FL_OK;
    if (fl_tile_make_writable(tile, arena) != FL_OK)
        return FL_NO_MEMORY;
    FlImage hole = fl_tile_part(tile, wanted, seen).image;
    for (int c = 0; c < hole.channels; c++)
        for (int y = 0; y < hole.height; y++)
            paint_row(fl_image_row(&hole, c, y), hole.width, step->in.dtype,
                      (float)step->arg[COLOR + c]);
    return FL_OK;
}

static const FlPrimitive erase_step = {
    .name = "erase",
    .params = PATCH_PARAMS " value0 value1 value2",
    .defers = FL_PENDING_ALL,
    .run = erase,
};

/* On uint8, negative values wrap around, as torch's do. */
static void store_row(void *row, const float *values, int width, FlDType dtype, bool mirrored)
{
    float *floats = row;
    if (dtype == FL_UINT8)
        for (int x = 0; x < width; x++)
            ((uint8_t *)row)[x] = (uint8_t)(int)values[mirrored ? width - 1 - x : x];
    else if (mirrored)
        for (int x = 0; x < width; x++)
            floats[x] = values[width - 1 - x];
    else
        memcpy(floats, values, width * sizeof *floats);
    for (int x = 0; (dtype == FL_FLOAT16 || dtype == FL_BFLOAT16) && x < width; x++)
        floats[x] = fl_round_to(dtype, floats[x]);
}

static size_t values_in(FlRect patch, int channels)
{
    return (size_t)patch.width * patch.height * channels;
}

static FlStatus erase_with_noise(const FlStep *step, FlRect wanted, FlArena *arena, FlTile *tile)
{
    FlRect patch = patch_of(step), seen = fl_rect_intersect(patch, wanted);
    if (fl_rect_is_empty(seen))
        return FL_OK;
    size_t count = values_in(patch, step->in.channels);
    float *noise = fl_arena_alloc(arena, count * sizeof *noise);
    if (!noise || fl_tile_make_writable(tile, arena) != FL_OK)
        return FL_NO_MEMORY;
    fl_normal_noise(*(const FlTwister *)step->data, noise, count);

    FlImage hole = fl_tile_part(tile, wanted, seen).image;
    for (int c = 0; c < hole.channels; c++) {
        for (int y = 0; y < hole.height; y++) {
            size_t row = (size_t)c * patch.height + (seen.y - patch.y) + y;
            store_row(fl_image_row(&hole, c, y), noise + row * patch.width + (seen.x - patch.x),
                      hole.width, step->in.dtype, tile->mirrored);
        }
    }
    return FL_OK;
}

static const FlPrimitive erase_with_noise_step = {
    .name = "erase_with_noise",
    .params = PATCH_PARAMS " seed",
    .defers = FL_PENDING_ALL,
    .run = erase_with_noise,
};

/* Noise is made only when the step runs: from torch's generator as it was at this point, or else
 * from a seed, with which torch can repeat it. */
static const FlTwister *reserve_noise(FlDraw *draw, FlRect patch, double *args)
{
    FlTwister *twister = fl_draw_alloc(draw, sizeof *twister);
    if (!twister)
        return NULL;
    if (draw->random.twisters) {
        *twister = draw->random.twisters[FL_GENERATOR_TORCH];
        fl_skip_normal_noise(&draw->random.twisters[FL_GENERATOR_TORCH],
                             values_in(patch, draw->canvas.channels));
    } else {
        args[SEED] = fl_random_word(&draw->random, FL_GENERATOR_TORCH);
        fl_twister_seed(twister, (uint32_t)args[SEED]);
    }
    return twister;
}

static void add_patch(FlDraw *draw, FlRect patch, const FlTwister *noise, double *args)
{
    args[TOP] = patch.y;
    args[LEFT] = patch.x;
    args[HEIGHT] = patch.height;
    args[WIDTH] = patch.width;
    if (fl_rect_is_empty(patch))
        return;
    fl_draw_step(draw, noise ? &erase_with_noise_step : &erase_step, args);
    if (noise)
        fl_draw_attach(draw, noise, sizeof *noise);
}

static void call_erase(const FlCall *call, FlDraw *draw)
{
    double args[FL_STEP_ARGS];
    memcpy(args, call->arg, sizeof args);
    add_patch(draw, fl_call_rect(call->arg), NULL, args);
}

FL_CALL(erase, .params = "left top width height value0 value1 value2", .add = call_erase)

/* Returns false unless the patch is narrower and lower than the image. */
static bool size_patch(FlRect *patch, double area, double aspect, FlCanvas canvas)
{
    patch->height = fl_side(rint(sqrt(area * aspect)));
    patch->width = fl_side(rint(sqrt(area / aspect)));
    return patch->height < canvas.height && patch->width < canvas.width;
}

#define ERASING_PARAMS "p min_scale max_scale min_log_ratio max_log_ratio filling"
enum { PROBABILITY, MIN_SCALE, MAX_SCALE, MIN_LOG_RATIO, MAX_LOG_RATIO, FILLING, VALUE };
enum { MIN_COUNT = VALUE, MAX_COUNT };
/* The order is shared with fastloader/transforms/_policies/_erasing.py. */
enum { CONSTANT, NOISE, RANDOM_COLOR };
enum { TRIES = 10 };

static void draw_random_erasing(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    FlRandom *random = &draw->random;
    FlCanvas canvas = draw->canvas;
    if (fl_torch_rand(random) >= (float)arg[PROBABILITY])
        return;
    for (int i = 0; i < TRIES; i++) {
        double scale = fl_torch_uniform(random, arg[MIN_SCALE], arg[MAX_SCALE]);
        double log_ratio = fl_torch_uniform(random, arg[MIN_LOG_RATIO], arg[MAX_LOG_RATIO]);
        FlRect patch = {0};
        if (!size_patch(&patch, (double)canvas.width * canvas.height * scale, (float)exp(log_ratio),
                        canvas))
            continue;
        double args[FL_STEP_ARGS] = {[COLOR] = arg[VALUE], arg[VALUE + 1], arg[VALUE + 2]};
        const FlTwister *noise = arg[FILLING] == NOISE ? reserve_noise(draw, patch, args) : NULL;
        patch.y = fl_torch_randint(random, canvas.height - patch.height + 1);
        patch.x = fl_torch_randint(random, canvas.width - patch.width + 1);
        add_patch(draw, patch, noise, args);
        return;
    }
}

FL_OP(random_erasing, .params = ERASING_PARAMS " value0 value1 value2", .is_random = true,
      .draw = draw_random_erasing)

static void draw_timm_patch(const double *arg, int count, FlSpareNormal *spare, FlDraw *draw)
{
    FlRandom *random = &draw->random;
    FlCanvas canvas = draw->canvas;
    for (int i = 0; i < TRIES; i++) {
        double scale = fl_python_uniform(random, arg[MIN_SCALE], arg[MAX_SCALE]);
        double aspect = exp(fl_python_uniform(random, arg[MIN_LOG_RATIO], arg[MAX_LOG_RATIO]));
        FlRect patch;
        if (!size_patch(&patch, scale * ((double)canvas.width * canvas.height) / count, aspect,
                        canvas))
            continue;
        patch.y = fl_python_randrange(random, canvas.height - patch.height + 1);
        patch.x = fl_python_randrange(random, canvas.width - patch.width + 1);
        double args[FL_STEP_ARGS] = {0};
        const FlTwister *noise = arg[FILLING] == NOISE ? reserve_noise(draw, patch, args) : NULL;
        for (int c = 0; arg[FILLING] == RANDOM_COLOR && c < canvas.channels; c++)
            args[COLOR + c] = (float)fl_torch_normal(random, spare);
        add_patch(draw, patch, noise, args);
        return;
    }
}

static void draw_timm_erasing(const FlNode *node, FlDraw *draw)
{
    const double *arg = node->arg;
    if (fl_random_double(&draw->random, FL_GENERATOR_PYTHON) > arg[PROBABILITY])
        return;
    int count = (int)arg[MIN_COUNT];
    if (arg[MAX_COUNT] > count)
        count += fl_python_randrange(&draw->random, (int)arg[MAX_COUNT] - count + 1);
    FlSpareNormal spare = {0};
    for (int i = 0; i < count; i++)
        draw_timm_patch(arg, count, &spare, draw);
}

FL_OP(timm_erasing, .params = ERASING_PARAMS " min_count max_count", .is_random = true,
      .draw = draw_timm_erasing)
