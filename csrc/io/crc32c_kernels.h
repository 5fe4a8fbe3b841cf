/* Declares the inner loop of fl_crc32c. */
#ifndef FL_IO_CRC32C_KERNELS_H
#define FL_IO_CRC32C_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

/* Updates the CRC with the data. The caller inverts the CRC before and after. */
typedef uint32_t FlCrcKernel(uint32_t crc, const uint8_t *data, size_t size);

/* Multiplies by a power of x, modulo the polynomial. The highest bit stands for x^0. */
uint32_t fl_crc32c_shift(uint32_t crc, int bits);

#if FL_X86
FlCrcKernel fl_crc32c_avx2, fl_crc32c_avx512;
#elif FL_ARM
FlCrcKernel fl_crc32c_arm; /* It needs the CRC extension. */
#endif

#endif
