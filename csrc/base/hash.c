/* We have a hash of our own so that building needs no headers beyond libjpeg's.
 *
 * Each block of 4 kB is compressed to 256 bits by NH, the hash inside UMAC, in four passes with
 * shifted keys. Over the choice of key, two different blocks collide with a probability of at
 * most 2^-128. SipHash's permutation chains the blocks, starting from the seed and the length. */
#include "base/hash.h"

#include <pthread.h>
#include <string.h>

#include "base/hash_kernels.h"
#include "base/numeric.h"

enum { BLOCK_STRIPES = 64, BLOCK_BYTES = BLOCK_STRIPES * FL_HASH_STRIPE };

static _Alignas(64) uint32_t block_key[(BLOCK_STRIPES + FL_HASH_PASSES - 1) * FL_HASH_STRIPE_WORDS];
static pthread_once_t block_key_made = PTHREAD_ONCE_INIT;

static void hash_stripes_c(uint64_t sums[FL_HASH_PASSES], const uint8_t *data, size_t stripes,
                           const uint32_t *key)
{
    for (int pass = 0; pass < FL_HASH_PASSES; pass++, key += FL_HASH_STRIPE_WORDS) {
        uint64_t sum = 0;
        for (size_t i = 0; i < stripes * FL_HASH_STRIPE_WORDS; i += 2) {
            uint32_t first, second;
            memcpy(&first, data + 4 * i, sizeof first);
            memcpy(&second, data + 4 * i + 4, sizeof second);
            sum += (uint64_t)(first + key[i]) * (second + key[i + 1]);
        }
        sums[pass] += sum;
    }
}

static FlHashKernel *kernel_for(FlCpuLevel level)
{
    static FlHashKernel *const kernels[FL_CPU_LEVELS] = {
        hash_stripes_c,
#if FL_X86
        fl_hash_stripes_avx2,
        fl_hash_stripes_avx512,
#elif FL_ARM
        fl_hash_stripes_neon,
#endif
    };
    return kernels[level];
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static FL_ALWAYS_INLINE void permute(uint64_t v[4])
{
    for (int round = 0; round < 4; round++) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

static void make_block_key(void)
{
    uint64_t state[4] = {1, 2, 3, 4};
    for (size_t i = 0; i < FL_COUNT(block_key); i++) {
        permute(state);
        block_key[i] = (uint32_t)(state[0] >> 32);
    }
}

FlHash fl_hash(const void *data, size_t size, uint64_t seed)
{
    pthread_once(&block_key_made, make_block_key);
    FlHashKernel *hash_stripes = kernel_for(fl_cpu_level());
    /* The constants are the first bits of the fractions of pi and e. */
    uint64_t state[4] = {seed, 0x243f6a8885a308d3, size, 0xb7e151628aed2a6a};
    permute(state);

    for (size_t start = 0; start < size; start += BLOCK_BYTES) {
        const uint8_t *block = (const uint8_t *)data + start;
        size_t length = size - start < BLOCK_BYTES ? size - start : BLOCK_BYTES;
        size_t stripes = length / FL_HASH_STRIPE, rest = length % FL_HASH_STRIPE;
        uint64_t sums[FL_HASH_PASSES] = {0};
        hash_stripes(sums, block, stripes, block_key);
        if (rest) {
            uint8_t padded[FL_HASH_STRIPE] = {0};
            memcpy(padded, block + length - rest, rest);
            hash_stripes(sums, padded, 1, block_key + stripes * FL_HASH_STRIPE_WORDS);
        }
        for (int i = 0; i < FL_HASH_PASSES; i++)
            state[i] ^= sums[i];
        permute(state);
    }
    permute(state);
    return (FlHash){state[0] ^ state[1], state[2] ^ state[3]};
}
