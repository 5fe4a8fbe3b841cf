/* NEON has no gather. So each spot's place in a plane is computed once, in vectors, and a value
 * then takes one load. Spots outside the source read its corner, and get the fill afterwards. */
#include "ops/kernels/warp_job.h"

#if FL_ARM
#include <arm_neon.h>
#include <stdlib.h>

#define TARGET
#define KERNEL static FL_ALWAYS_INLINE

KERNEL void pick(const FlWarpJob *job, const FlWarpSpots *spots, int left, int top);
KERNEL void fetch(const FlWarpJob *job, const FlWarpSpots *spots, int rows, FlWarpTaps *taps);

#include "ops/kernels/warp_body.h"

typedef struct Places {
    int32_t offset[FL_PATCH];
    bool lacks_spots;
} Places;

/* Returns false if an offset might not fit. */
KERNEL bool place(const FlImage *source, int depth, const FlWarpSpots *spots, Places *places)
{
    if (llabs(source->stride) * source->height > INT32_MAX)
        return false;
    int32x4_t signs = {0}, stride = vdupq_n_s32((int32_t)source->stride);
#pragma GCC unroll 8
    for (int i = 0; i < FL_PATCH; i += 4) {
        int32x4_t x = vld1q_s32(spots->x + i), y = vld1q_s32(spots->y + i);
        int32x4_t offsets = vmlaq_s32(x * depth, y, stride);
        vst1q_s32(places->offset + i, vbicq_s32(offsets, vshrq_n_s32(x, 31)));
        signs |= x;
    }
    places->lacks_spots = vminvq_s32(signs) < 0;
    return true;
}

/* Copies `size` bytes from each place in each plane, `shift` bytes further on. */
KERNEL void gather(const FlImage *source, int channels, ptrdiff_t shift, const Places *places,
                   size_t size, uint8_t *restrict out, size_t out_stride)
{
    const uint8_t *planes[FL_MAX_CHANNELS];
    for (int c = 0; c < channels; c++)
        planes[c] = source->plane[c] + shift;
    for (int first = 0; first < FL_PATCH; first += 16, out += 16 * size) {
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++) {
            ptrdiff_t offset = places->offset[first + i];
#pragma GCC unroll 3
            for (int c = 0; c < channels; c++) {
                uint32_t value = planes[c][offset];
                if (size == 4)
                    memcpy(&value, planes[c] + offset, 4);
                /* The compiler would otherwise build vectors, lane by lane. */
                __asm__("" : "+r"(value));
                if (size == 4)
                    ((uint32_t *)(out + c * out_stride))[i] = value;
                else
                    out[c * out_stride + i] = value;
            }
            /* It would also start more loads than it has registers for. Words leave in pairs. */
            if (size == 1 || i % 2)
                __asm__ volatile("" ::: "memory");
        }
    }
}

KERNEL void gather_channels(const FlImage *source, ptrdiff_t shift, const Places *places,
                            size_t size, void *out, size_t out_stride)
{
    if (source->channels == 1)
        gather(source, 1, shift, places, size, out, out_stride);
    else
        gather(source, 3, shift, places, size, out, out_stride);
}

KERNEL void fill_words(const FlWarpSpots *spots, uint32_t fill, uint32_t *words)
{
#pragma GCC unroll 8
    for (int i = 0; i < FL_PATCH; i += 4)
        vst1q_u32(words + i, vbslq_u32(vcltzq_s32(vld1q_s32(spots->x + i)), vdupq_n_u32(fill),
                                       vld1q_u32(words + i)));
}

KERNEL void fill_bytes(const FlWarpSpots *spots, uint8_t fill, uint8_t *bytes)
{
    /* The top byte of a coordinate is all ones where there is no spot. */
    for (int i = 0; i < FL_PATCH; i += 16) {
        uint8x16_t tops = vld4q_u8((const uint8_t *)(spots->x + i)).val[3];
        vst1q_u8(bytes + i, vbslq_u8(vcltzq_s8(vreinterpretq_s8_u8(tops)), vdupq_n_u8(fill),
                                     vld1q_u8(bytes + i)));
    }
}

KERNEL bool pick_sized(const FlWarpJob *job, const FlWarpSpots *spots, int left, int top, int depth)
{
    Places places;
    if (!place(&job->source, depth, spots, &places))
        return false;
    uint32_t values[FL_MAX_CHANNELS][FL_PATCH];
    gather_channels(&job->source, 0, &places, depth, values, sizeof values[0]);
    for (int c = 0; c < job->source.channels; c++) {
        if (places.lacks_spots && depth == 1)
            fill_bytes(spots, job->warp->fill_bits[c], (uint8_t *)values[c]);
        else if (places.lacks_spots)
            fill_words(spots, job->warp->fill_bits[c], values[c]);
        store_patch(&job->result, c, left, top, values[c], depth);
    }
    return true;
}

KERNEL void pick(const FlWarpJob *job, const FlWarpSpots *spots, int left, int top)
{
    if (!(job->source.depth == 1 ? pick_sized(job, spots, left, top, 1)
                                 : pick_sized(job, spots, left, top, 4)))
        fl_warp_pick(job, spots, left, top);
}

KERNEL void fetch(const FlWarpJob *job, const FlWarpSpots *spots, int rows, FlWarpTaps *taps)
{
    Places places;
    if (!place(&job->source, 1, spots, &places)) {
        fl_warp_fetch(job, spots, rows, taps);
        return;
    }
#pragma GCC unroll 1
    for (int row = 0; row < rows; row++) {
        gather_channels(&job->source, row * job->source.stride, &places, 4,
                        (uint8_t *)taps->word + row * sizeof taps->word[0][0],
                        sizeof taps->word[0]);
        for (int c = 0; places.lacks_spots && c < job->source.channels; c++)
            fill_words(spots, (job->warp->fill_bits[c] & 255) * 0x01010101, taps->word[c][row]);
    }
}

void fl_warp_patches_neon(const FlWarpJob *job)
{
    warp_patches(job);
}
#endif
