#include "ops/kernels/rows.h"
#include "kernels/harness.h"

static FlImage any_image(Trial *trial, int depth)
{
    int width = random_size(&trial->random, 300), height = random_size(&trial->random, 6);
    int channels = random_one_in(&trial->random, 3) ? 1 : 3;
    trial_describe(trial, "%dx%d, %d channels of depth %d", width, height, channels, depth);
    return trial_image(trial, width, height, channels, depth);
}

static FlImage result_for(Trial *trial, const FlImage *source, int depth)
{
    return trial_fresh_image(trial, source->width, source->height, source->channels, depth);
}

KERNEL_CHECK(rows_mirror, 300)
{
    FlImage source = any_image(trial, trial->round % 2 ? 1 : 4);
    FlImage result = result_for(trial, &source, source.depth);
    fl_mirror(&source, &result);
    const uint8_t *last = source.plane[0] + (source.width - 1) * source.depth;
    CHECK(memcmp(result.plane[0], last, source.depth) == 0);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(rows_levels, 300)
{
    FlLevelTable table;
    random_fill(&trial->random, &table, sizeof table);
    FlImage source = any_image(trial, 1), result = result_for(trial, &source, 1);
    fl_look_up_levels(&source, &table, &result);
    int c = source.channels - 1;
    CHECK_EQUAL(result.plane[c][0], table.level[c][source.plane[c][0]]);
    trial_output_image(trial, &result);
}

KERNEL_CHECK(rows_values, 300)
{
    FlValueTable table;
    random_fill(&trial->random, &table, sizeof table);
    FlImage source = any_image(trial, 1), result = result_for(trial, &source, 4);
    fl_look_up_values(&source, &table, &result);
    int c = source.channels - 1;
    CHECK_EQUAL(*(uint32_t *)result.plane[c], fl_float_bits(table.value[c][source.plane[c][0]]));
    trial_output_image(trial, &result);
}

KERNEL_TIMING(rows)
{
    FlLevelTable levels;
    FlValueTable values;
    random_fill(&trial->random, &levels, sizeof levels);
    random_fill(&trial->random, &values, sizeof values);
    FlImage bytes = trial_image(trial, 224, 224, 3, 1), floats = trial_image(trial, 224, 224, 3, 4);
    FlImage new_bytes = result_for(trial, &bytes, 1), new_floats = result_for(trial, &bytes, 4);
    TIME(trial, "mirror 224x224 uint8") {
        fl_mirror(&bytes, &new_bytes);
    }
    TIME(trial, "mirror 224x224 float32") {
        fl_mirror(&floats, &new_floats);
    }
    TIME(trial, "levels 224x224") {
        fl_look_up_levels(&bytes, &levels, &new_bytes);
    }
    TIME(trial, "values 224x224") {
        fl_look_up_values(&bytes, &values, &new_floats);
    }
}
