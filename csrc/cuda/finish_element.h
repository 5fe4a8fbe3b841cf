/* Holds all of the finishing kernel's arithmetic. It compiles as C too, for the host and the tests.
 *
 * A packed sample is a table of 256 finished values for each channel, then planar uint8 pixels.
 * The CPU computed and rounded the tables, so the GPU only moves bits and cannot differ. */
#ifndef FL_CUDA_FINISH_ELEMENT_H
#define FL_CUDA_FINISH_ELEMENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define FL_DEVICE_INLINE __device__ __forceinline__
#else
#define FL_DEVICE_INLINE static inline
#endif

/* This is the kernel's one argument. A sample has fewer than 2^31 values. */
typedef struct FlFinish {
    const uint8_t *packed;
    uint8_t *finished;
    uint32_t packed_size;      /* It counts the bytes of one sample. */
    uint32_t channels, pixels; /* These count a sample's channels, and the pixels of one plane. */
    uint32_t item_size;        /* It is 2 or 4. */
    uint32_t interleaved;
} FlFinish;

FL_DEVICE_INLINE void fl_finish_element(FlFinish job, size_t sample, uint32_t element)
{
    uint32_t channel = job.interleaved ? element % job.channels : element / job.pixels;
    uint32_t source = job.interleaved ? channel * job.pixels + element / job.channels : element;
    const uint8_t *tables = job.packed + sample * job.packed_size;
    uint32_t entry = channel * 256 + tables[job.channels * 256 * job.item_size + source];
    size_t place = sample * job.channels * job.pixels + element;
    if (job.item_size == 4)
        ((uint32_t *)job.finished)[place] = ((const uint32_t *)tables)[entry];
    else
        ((uint16_t *)job.finished)[place] = ((const uint16_t *)tables)[entry];
}

/* Finishes the values that fall to one of a sample's threads. Neighbouring threads write
 * neighbouring values. */
FL_DEVICE_INLINE void fl_finish_share(FlFinish job, size_t sample, uint32_t thread,
                                      uint32_t threads)
{
    for (uint32_t element = thread; element < job.channels * job.pixels; element += threads)
        fl_finish_element(job, sample, element);
}

#endif
