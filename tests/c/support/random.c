#include "support/random.h"

#include <string.h>

#include "base/numeric.h"

/* SplitMix64. */
uint64_t random_bits(Random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int random_int(Random *random, int low, int high)
{
    return (int)(low + (int64_t)(random_bits(random) % (uint64_t)((int64_t)high - low + 1)));
}

double random_real(Random *random, double low, double high)
{
    return low + (high - low) * ((double)(random_bits(random) >> 11) * 0x1p-53);
}

bool random_one_in(Random *random, int count)
{
    return random_int(random, 1, count) == 1;
}

int random_size(Random *random, int limit)
{
    int size = random_int(random, 1, limit);
    if (random_one_in(random, 5))
        return 1 + size % fl_min(limit, 8);
    if (random_one_in(random, 3))
        return fl_clamp(size / 16 * 16 + random_int(random, -1, 1), 1, limit);
    return size;
}

void random_fill(Random *random, void *data, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t bits = random_bits(random);
        memcpy((char *)data + done, &bits, size - done < sizeof bits ? size - done : sizeof bits);
    }
}
