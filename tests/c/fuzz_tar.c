/* Scans the input as a tar, and then the tar that it describes: no fuzzer guesses checksums.
 *
 * That description is a list of members: a type, a byte of flags, the lengths of the name, the
 * target and the data, then those three. With RAW_SIZE, twelve bytes for the size follow. */
#include <string.h>

#include "base/numeric.h"
#include "support/check.h"
#include "support/shard_check.h"

enum { BLOCK = 512, DESCRIPTION = 5, MAX_SIZE = 128 * BLOCK };
enum { SIZE = 124, CHECKSUM = 148, TYPE = 156, TARGET = 157, MAGIC = 257, PREFIX = 345 };
enum { HEADER_CONTINUES = 482 };
enum { RAW_SIZE = 1, HAS_PREFIX = 2, CONTINUES = 4, ZEROS_FOLLOW = 8, IS_CUT = 16, AS_PAX = 32 };

static size_t take(const uint8_t **at, const uint8_t *end, uint8_t *to, size_t size)
{
    size = fl_min_u64(size, end - *at);
    memcpy(to, *at, size);
    *at += size;
    return size;
}

static void seal(uint8_t *header)
{
    unsigned sum = 8 * ' ';
    for (int i = 0; i < BLOCK; i++)
        sum += header[i];
    snprintf((char *)header + CHECKSUM, 8, "%06o", sum % 01000000);
}

static size_t take_pax_record(const uint8_t **at, const uint8_t *end, uint8_t *to, int choice,
                              size_t size)
{
    static const char *const keys[] = {"path", "linkpath", "size", "GNU.sparse.name"};
    char value[256] = {0};
    take(at, end, (uint8_t *)value, size);
    const char *key = keys[choice];
    return snprintf((char *)to, BLOCK, "%03zu %s=%s\n", strlen(key) + strlen(value) + 6, key,
                    value);
}

static size_t build(const uint8_t *at, const uint8_t *end, uint8_t *tar)
{
    size_t size = 0;
    while (end - at >= DESCRIPTION && size + 3 * BLOCK <= MAX_SIZE) {
        const uint8_t *about = at;
        uint8_t *header = memset(tar + size, 0, 3 * BLOCK), flags = about[1];
        at += DESCRIPTION;
        header[TYPE] = about[0];
        header[HEADER_CONTINUES] = flags & CONTINUES;
        take(&at, end, header, about[2] % 101);
        take(&at, end, header + TARGET, about[3] % 101);
        size_t length = flags & AS_PAX
                            ? take_pax_record(&at, end, header + BLOCK, flags >> 6, about[4])
                            : take(&at, end, header + BLOCK, about[4]);
        snprintf((char *)header + SIZE, 12, "%011o", (unsigned)length);
        if (flags & RAW_SIZE)
            take(&at, end, header + SIZE, 12);
        if (flags & HAS_PREFIX) {
            memcpy(header + MAGIC, "ustar", 6);
            memcpy(header + PREFIX, header + TARGET, 100);
        }
        seal(header);
        if (flags & IS_CUT)
            return size + 4 * about[3];
        size += BLOCK + fl_round_up(length, BLOCK) + (flags & ZEROS_FOLLOW ? BLOCK : 0);
    }
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t tar[MAX_SIZE];
    check_scan(fl_scan_tar, data, size);
    size_t built = build(data, data + size, tar);
    /* Of the exact size, so that reading past the end shows. */
    uint8_t *exact = malloc(built + !built);
    CHECK(exact);
    check_scan(fl_scan_tar, memcpy(exact, tar, built), built);
    free(exact);
    return 0;
}
