/* Declares the inner loop of fl_hash. */
#ifndef FL_BASE_HASH_KERNELS_H
#define FL_BASE_HASH_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#include "base/cpu.h"

#define FL_HASH_STRIPE 64 /* It counts bytes. */
#define FL_HASH_STRIPE_WORDS 16
#define FL_HASH_PASSES 4

/* Adds the NH hash (the inner hash of UMAC) of whole stripes to each pass's sum: key words are
 * added to data words, and neighbours are multiplied. Pass p starts p stripes into `key`, which
 * must be that much longer than the data. */
typedef void FlHashKernel(uint64_t sums[FL_HASH_PASSES], const uint8_t *data, size_t stripes,
                          const uint32_t *key);

#if FL_X86
FlHashKernel fl_hash_stripes_avx2, fl_hash_stripes_avx512;
#elif FL_ARM
FlHashKernel fl_hash_stripes_neon;
#endif

#endif
