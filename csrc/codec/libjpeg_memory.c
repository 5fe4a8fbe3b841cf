#include "codec/libjpeg_memory.h"

#include <jerror.h>
#include <string.h>

#include "base/numeric.h"

/* Holds the coefficients of one component of a file with several scans. */
struct jvirt_barray_control {
    JBLOCKARRAY rows;
};

static void *allocate(j_common_ptr info, int pool, size_t size)
{
    (void)pool;
    void *memory = fl_arena_alloc(((FlLibjpegMemory *)info->mem)->arena, size);
    if (!memory)
        ERREXIT1(info, JERR_OUT_OF_MEMORY, 0);
    return memory;
}

static JSAMPARRAY allocate_samples(j_common_ptr info, int pool, JDIMENSION width, JDIMENSION height)
{
    /* The library's vector code relies on rows that are aligned and padded. */
    size_t stride = fl_round_up(width, FL_SLACK);
    JSAMPARRAY rows = allocate(info, pool, height * sizeof(JSAMPROW));
    JSAMPROW samples = allocate(info, pool, height * stride);
    for (size_t y = 0; y < height; y++)
        rows[y] = samples + y * stride;
    return rows;
}

static jvirt_barray_ptr request_blocks(j_common_ptr info, int pool, boolean zeroed,
                                       JDIMENSION width, JDIMENSION height, JDIMENSION window)
{
    (void)window;
    size_t size = sizeof(JBLOCK) * width * height;
    jvirt_barray_ptr array = allocate(info, pool, sizeof *array);
    array->rows = allocate(info, pool, height * sizeof(JBLOCKROW));
    JBLOCKROW blocks = allocate(info, pool, size);
    if (zeroed)
        memset(blocks, 0, size);
    for (size_t y = 0; y < height; y++)
        array->rows[y] = blocks + y * width;
    return array;
}

static JBLOCKARRAY access_blocks(j_common_ptr info, jvirt_barray_ptr array, JDIMENSION first_row,
                                 JDIMENSION rows, boolean writable)
{
    (void)info;
    (void)rows;
    (void)writable;
    return array->rows + first_row;
}

/* Arrays are whole from the time they are requested. */
static void realize_arrays(j_common_ptr info)
{
    (void)info;
}

static void free_pool(j_common_ptr info, int pool)
{
    (void)info;
    (void)pool;
}

FlLibjpegMemory fl_libjpeg_memory(FlArena *arena)
{
    return (FlLibjpegMemory){.methods = {.alloc_small = allocate,
                                         .alloc_large = allocate,
                                         .alloc_sarray = allocate_samples,
                                         .request_virt_barray = request_blocks,
                                         .realize_virt_arrays = realize_arrays,
                                         .access_virt_barray = access_blocks,
                                         .free_pool = free_pool},
                             .arena = arena};
}
