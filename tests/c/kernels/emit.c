#include "ops/kernels/emit.h"
#include "kernels/harness.h"

/* Any bits, with many values that lie half-way between two narrower ones or near their limits. */
static float any_float(Random *random)
{
    uint32_t bits = (uint32_t)random_bits(random);
    if (random_one_in(random, 2))
        bits = (bits & 0x807fffff) | (uint32_t)random_int(random, 100, 144) << 23;
    if (random_one_in(random, 4))
        bits &= ~0u << random_int(random, 12, 23);
    return fl_float_from_bits(bits);
}

static uint32_t expected_bits(const FlImage *image, const FlValueTable *table, FlDType dtype,
                              int channel, int y, int x)
{
    const uint8_t *row = fl_image_row(image, channel, y);
    if (dtype == FL_UINT8)
        return row[x];
    float value = table ? table->value[channel][row[x]] : ((const float *)row)[x];
    if (dtype == FL_FLOAT32)
        return fl_float_bits(value);
    return dtype == FL_FLOAT16 ? fl_to_float16(value) : fl_to_bfloat16(value);
}

/* The levels share much of fl_emit, so each value is also checked against its definition. */
KERNEL_CHECK(emit, 700)
{
    Random *random = &trial->random;
    FlDType dtype = random_int(random, 0, FL_DTYPES - 1);
    bool mirror = random_one_in(random, 2), interleaved = random_one_in(random, 2);
    int depth = dtype != FL_UINT8 && random_one_in(random, 3) ? 4 : 1;
    int channels = random_one_in(random, 4) ? 1 : 3, width = random_size(random, 600);
    int height = random_int(random, 1, random_one_in(random, 2) ? 4 : 30000 / width);
    trial_describe(trial, "%dx%d, %d channels of depth %d to type %d, mirror %d, interleaved %d",
                   width, height, channels, depth, dtype, mirror, interleaved);

    FlImage image = trial_image(trial, width, height, channels, depth);
    FlValueTable values;
    const FlValueTable *table = depth == 1 && dtype != FL_UINT8 ? &values : NULL;
    for (int i = 0; i < FL_MAX_CHANNELS * 256; i++)
        values.value[i / 256][i % 256] = any_float(random);
    for (int x = 0; depth == 4 && x < width; x++)
        ((float *)image.plane[0])[x] = any_float(random);

    size_t size = fl_dtype_size(dtype), count = (size_t)width * height * channels;
    uint8_t *target = trial_buffer(trial, count * size, size);
    fl_emit(&image, table, mirror,
            (FlEmitTarget){target, dtype, interleaved, trial->round % 5 == 0});
    for (int c = 0; c < channels; c++) {
        for (int y = 0; y < height; y++) {
            for (int x = 0; x < width; x++) {
                int at =
                    interleaved ? (y * width + x) * channels + c : (c * height + y) * width + x;
                uint32_t bits = size == 1   ? target[at]
                                : size == 2 ? ((uint16_t *)target)[at]
                                            : ((uint32_t *)target)[at];
                CHECK_EQUAL(bits,
                            expected_bits(&image, table, dtype, c, y, mirror ? width - 1 - x : x));
            }
        }
    }
    trial_output(trial, target, count * size);
}

enum { BATCHES_SIZE = 256 << 20 }; /* like a loader's, far larger than the caches */

static void time_into(Trial *trial, const char *label, int side, int depth, FlEmitTarget batches)
{
    FlImage image = trial_image(trial, side, side, 3, depth);
    FlValueTable values;
    random_fill(&trial->random, &values, sizeof values);
    const FlValueTable *table = depth == 1 && batches.dtype != FL_UINT8 ? &values : NULL;
    size_t size = 3 * side * side * fl_dtype_size(batches.dtype), slot = 0;
    TIME(trial, label) {
        FlEmitTarget target = batches;
        target.data = (uint8_t *)batches.data + slot++ % (BATCHES_SIZE / size) * size;
        fl_emit(&image, table, slot % 2, target);
    }
}

KERNEL_TIMING(emit)
{
    void *batches = trial_buffer(trial, BATCHES_SIZE, 64);
    time_into(trial, "224, float32 CHW", 224, 1, (FlEmitTarget){batches, FL_FLOAT32, false, false});
    time_into(trial, "224, float32 HWC", 224, 1, (FlEmitTarget){batches, FL_FLOAT32, true, false});
    time_into(trial, "224, float16 CHW", 224, 1, (FlEmitTarget){batches, FL_FLOAT16, false, false});
    time_into(trial, "224, bfloat16 HWC", 224, 1,
              (FlEmitTarget){batches, FL_BFLOAT16, true, false});
    time_into(trial, "224, uint8 CHW", 224, 1, (FlEmitTarget){batches, FL_UINT8, false, false});
    time_into(trial, "224, uint8 HWC", 224, 1, (FlEmitTarget){batches, FL_UINT8, true, false});
    time_into(trial, "224, float32 to float32", 224, 4,
              (FlEmitTarget){batches, FL_FLOAT32, false, false});
    time_into(trial, "299, float32 CHW", 299, 1, (FlEmitTarget){batches, FL_FLOAT32, false, false});
    time_into(trial, "32, float32 CHW", 32, 1, (FlEmitTarget){batches, FL_FLOAT32, false, false});
}
