#include <string.h>

#include "kernels/harness.h"
#include "ops/kernels/planes.h"

KERNEL_CHECK(split_planes, 200)
{
    size_t count = random_size(&trial->random, 300), size = (size_t)1 << trial->round % 3;
    trial_describe(trial, "%zu pixels of %zu bytes a value", count, size);
    size_t bytes = 3 * count * size;
    uint8_t *pixels = trial_buffer(trial, bytes, size), *planes = trial_buffer(trial, bytes, size);
    for (size_t i = 0; i < bytes; i++)
        pixels[i] = (uint8_t)random_size(&trial->random, 255);
    fl_split_planes(pixels, count, size, planes);
    trial_output(trial, planes, bytes);
    for (size_t i = 0; i < 3 * count; i++)
        CHECK(memcmp(planes + (i % 3 * count + i / 3) * size, pixels + i * size, size) == 0);
}
