#include "io/crc32c.h"

#include <string.h>

#include "base/system.h"
#include "io/crc32c_kernels.h"

/* Table i gives the effect of a byte that is followed by i more bytes. */
static uint32_t tables[8][256];

uint32_t fl_crc32c_shift(uint32_t crc, int bits)
{
    for (int i = 0; i < bits; i++)
        crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    return crc;
}

__attribute__((constructor)) static void make_tables(void)
{
    for (int i = 0; i < 8; i++)
        for (uint32_t byte = 0; byte < 256; byte++)
            tables[i][byte] = fl_crc32c_shift(i ? tables[i - 1][byte] : byte, 8);
}

static uint32_t crc32c_c(uint32_t crc, const uint8_t *data, size_t size)
{
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, sizeof word);
        word ^= crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 0xff];
    }
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ tables[0][(crc ^ data[i]) & 0xff];
    return crc;
}

#if FL_ARM
static uint32_t crc32c_neon(uint32_t crc, const uint8_t *data, size_t size)
{
    return (fl_system()->has_arm_crc32() ? fl_crc32c_arm : crc32c_c)(crc, data, size);
}
#endif

uint32_t fl_crc32c(const uint8_t *data, size_t size)
{
    static FlCrcKernel *const kernels[FL_CPU_LEVELS] = {
        crc32c_c,
#if FL_X86
        fl_crc32c_avx2,
        fl_crc32c_avx512,
#elif FL_ARM
        crc32c_neon,
#endif
    };
    return ~kernels[fl_cpu_level()](UINT32_MAX, data, size);
}

bool fl_checksum_follows(const uint8_t *data, size_t size)
{
    uint32_t crc = fl_crc32c(data, size), stored;
    memcpy(&stored, data + size, sizeof stored);
    return stored == (crc >> 15 | crc << 17) + 0xa282ead8;
}
