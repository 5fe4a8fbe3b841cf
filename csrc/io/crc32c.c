#include "io/crc32c.h"

#include <string.h>

static uint32_t table[256];

__attribute__((constructor)) static void make_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
        table[byte] = crc;
    }
}

uint32_t fl_crc32c(const uint8_t *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ data[i]) & 0xff];
    return ~crc;
}

bool fl_checksum_follows(const uint8_t *data, size_t size)
{
    uint32_t crc = fl_crc32c(data, size), stored;
    memcpy(&stored, data + size, sizeof stored);
    return stored == (crc >> 15 | crc << 17) + 0xa282ead8;
}
