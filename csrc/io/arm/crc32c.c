/* The instructions are written as assembly because compilers disagree on how one function may use
 * an extension. */
#include "io/crc32c_kernels.h"

#if FL_ARM
#include <string.h>

uint32_t fl_crc32c_arm(uint32_t crc, const uint8_t *data, size_t size)
{
#pragma GCC unroll 4
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, sizeof word);
        __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    }
    for (size_t i = 0; i < size; i++)
        __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(data[i]));
    return crc;
}
#endif
