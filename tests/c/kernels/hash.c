#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "kernels/harness.h"

/* Each half must change, and in about half of its bits. */
static void check_unrelated(FlHash a, FlHash b)
{
    CHECK(__builtin_popcountll(a.low ^ b.low) >= 8);
    CHECK(__builtin_popcountll(a.high ^ b.high) >= 8);
}

static void swap_bytes(uint8_t *a, uint8_t *b, int size)
{
    for (int i = 0; i < size; i++) {
        uint8_t kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

/* Stores on users' disks hold these hashes. */
KERNEL_CHECK(hash_is_pinned, 1)
{
    static const struct {
        size_t size;
        FlHash hash;
    } pinned[] = {
        {0, {0x5e426647c913392c, 0xe25f0681c46abb80}},
        {1, {0x064dae9ba413137f, 0xc38f56a36e736f8b}},
        {63, {0xd40dbe7917c85a56, 0x8565c52f93d98b5b}},
        {64, {0x9d6a752380fa1bfd, 0x1e60c46e3d300e87}},
        {65, {0x40a10b9b66c0b86a, 0xe7908553127d51c1}},
        {4095, {0x05c66eddab2d8d96, 0x9efc7f47a2e979a2}},
        {4096, {0x95f32eaf9b4aec37, 0x733bf4a67e6c27bd}},
        {4097, {0x28246d45fa783fa4, 0x5d6c34c5599b1264}},
        {110000, {0xf612abe2a6f49655, 0x625798e7ad5c1d5e}},
    };
    for (size_t seed = 0; seed < FL_COUNT(pinned); seed++) {
        uint8_t *data = trial_buffer(trial, pinned[seed].size, 1);
        for (size_t i = 0; i < pinned[seed].size; i++)
            data[i] = (uint8_t)(i * i / 7 + i);
        FlHash hash = fl_hash(data, pinned[seed].size, seed);
        CHECK(hash.low == pinned[seed].hash.low && hash.high == pinned[seed].hash.high);
        trial_output(trial, &hash, sizeof hash);
    }
}

KERNEL_CHECK(hash_sees_seed_and_order, 500)
{
    Random *random = &trial->random;
    int piece = 4 << trial->round % 11; /* from a word to a block */
    int size = 3 * piece + random_size(random, 20000), pieces = size / piece;
    uint64_t seed = random_bits(random);
    uint8_t *data = trial_buffer(trial, size, 1);
    random_fill(random, data, size);
    FlHash hash = fl_hash(data, size, seed);
    trial_output(trial, &hash, sizeof hash);

    check_unrelated(hash, fl_hash(data, size, seed ^ UINT64_C(1) << trial->round % 64));
    int first = random_int(random, 0, pieces - 2);
    int second = random_one_in(random, 2) ? first + 1 : random_int(random, first + 1, pieces - 1);
    swap_bytes(data + first * piece, data + second * piece, piece);
    check_unrelated(hash, fl_hash(data, size, seed));
}

/* On zeros, which padding could hide, then on noise. The size spans a block and a part stripe. */
KERNEL_CHECK(hash_sees_every_bit_and_length, 2)
{
    enum { SIZE = 4096 + 64 + 9 };
    uint8_t *data = memset(trial_buffer(trial, SIZE, 1), 0, SIZE);
    if (trial->round)
        random_fill(&trial->random, data, SIZE);
    FlHash hash = fl_hash(data, SIZE, 0), shorter = hash;
    for (int bit = 0; bit < 8 * SIZE; bit++) {
        data[bit / 8] ^= 1 << bit % 8;
        check_unrelated(hash, fl_hash(data, SIZE, 0));
        data[bit / 8] ^= 1 << bit % 8;
    }
    for (int size = SIZE - 1; size >= 0; size--) {
        FlHash longer = shorter;
        shorter = fl_hash(data, size, 0);
        check_unrelated(longer, shorter);
        trial_output(trial, &shorter, sizeof shorter);
    }
}

KERNEL_TIMING(hash)
{
    const uint8_t *data = trial_buffer(trial, 110000, 64);
    TIME(trial, "110 kB") {
        fl_hash(data, 110000, 0);
    }
    TIME(trial, "2.5 kB") {
        fl_hash(data, 2500, 0);
    }
}
