/* Declares what rows.h and emit.h do to a single row, at each instruction level. */
#ifndef FL_OPS_KERNELS_ROWS_KERNELS_H
#define FL_OPS_KERNELS_ROWS_KERNELS_H

#include "base/cpu.h"
#include "base/dtype.h"
#include "base/image.h"

/* Holds 256 values of 1, 2 or 4 bytes, arranged as one level's look_up wants them. */
typedef union FlRowTable {
    _Alignas(64) uint8_t bytes[4][256];
    uint32_t words[256];
} FlRowTable;

/* `count` is in values, and `size` is the bytes of one. A kernel may read FL_SLACK bytes before and
 * after its input, and write up to a multiple of FL_SLACK bytes for each input. */
typedef struct FlRowKernels {
    void (*reverse)(const void *in, int count, int size, void *out); /* `size` is 1 or 4. */
    void (*arrange)(const void *values, int size, FlRowTable *table);
    void (*look_up)(const uint8_t *in, int count, const FlRowTable *table, int size, void *out);
    void (*narrow)(const float *in, int count, FlDType dtype, uint16_t *out);
    void (*interleave)(const void *const in[3], int count, int size, void *out);
    /* Copies whole, aligned cache lines past the cache; other threads see them after `fence`.
     * Both are NULL in plain C, and on Arm, whose cores notice such writes by themselves. */
    void (*stream)(const void *in, size_t size, void *out);
    void (*fence)(void);
} FlRowKernels;

const FlRowKernels *fl_row_kernels(void);

#if FL_X86
extern const FlRowKernels fl_row_kernels_avx2, fl_row_kernels_avx512;
/* The AVX-512 level uses these AVX2 kernels too. */
void fl_narrow_row_avx2(const float *in, int count, FlDType dtype, uint16_t *out);
void fl_fence_streams(void);
#elif FL_ARM
extern const FlRowKernels fl_row_kernels_neon;
#endif

/* Compilers vectorise these blocks well, so every level is built from this one loop. */
static FL_ALWAYS_INLINE void fl_interleave_blocks(const uint8_t *restrict a,
                                                  const uint8_t *restrict b,
                                                  const uint8_t *restrict c, int count, int size,
                                                  uint8_t *restrict out)
{
    size_t padded = ((size_t)count * size + FL_SLACK - 1) / FL_SLACK * (FL_SLACK / size);
    for (size_t i = 0; i < padded; i++) {
        memcpy(out + (3 * i) * size, a + i * size, size);
        memcpy(out + (3 * i + 1) * size, b + i * size, size);
        memcpy(out + (3 * i + 2) * size, c + i * size, size);
    }
}

static FL_ALWAYS_INLINE void fl_interleave(const void *const in[3], int count, int size, void *out)
{
    if (size == 1)
        fl_interleave_blocks(in[0], in[1], in[2], count, 1, out);
    else if (size == 2)
        fl_interleave_blocks(in[0], in[1], in[2], count, 2, out);
    else
        fl_interleave_blocks(in[0], in[1], in[2], count, 4, out);
}

#endif
