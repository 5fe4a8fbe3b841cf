#include <string.h>

#include "io/crc32c.h"
#include "kernels/harness.h"

/* The catalogued check value, and two of the examples in RFC 3720. */
KERNEL_CHECK(crc32c_is_the_standard_one, 1)
{
    uint32_t crc = fl_crc32c((const uint8_t *)"123456789", 9);
    CHECK_EQUAL(crc, 0xe3069283);
    uint8_t *block = trial_buffer(trial, 32, 1);
    CHECK_EQUAL(fl_crc32c(memset(block, 0, 32), 32), 0x8a9136aa);
    CHECK_EQUAL(fl_crc32c(memset(block, 0xff, 32), 32), 0x62a8ab43);
    trial_output(trial, &crc, sizeof crc);
}

KERNEL_CHECK(crc32c, 1000)
{
    int size = trial->round % 2 ? random_size(&trial->random, 20000) : trial->round / 2 * 16;
    uint8_t *data = trial_buffer(trial, size, 1);
    random_fill(&trial->random, data, size);
    trial_describe(trial, "%d bytes", size);
    uint32_t crc = fl_crc32c(data, size);
    trial_output(trial, &crc, sizeof crc);
}

KERNEL_TIMING(crc32c)
{
    const uint8_t *data = trial_buffer(trial, 110000, 64);
    TIME(trial, "110 kB") {
        fl_crc32c(data, 110000);
    }
}
