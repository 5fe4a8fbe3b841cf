/* Pieces of rows are put together in a buffer that stays in the first-level cache, and copied from
 * there. So the row kernels need no tails, and rows of any length leave as whole cache lines. */
#include "ops/kernels/emit.h"

#include "base/numeric.h"
#include "ops/kernels/rows_kernels.h"

enum {
    LINE = 64,
    PIECE = 256, /* It counts pixels. */
    PIECE_BYTES = PIECE * sizeof(float),
    FLUSH_FROM = 2048, /* It counts bytes. */
    /* A batch of images this large does not fit a core's cache. Ordinary stores would read every
     * line of it from memory first, and push out the next image's pixels. */
    STREAM_FROM = 8 << 10,
};

typedef struct Emitter {
    const FlRowKernels *kernels;
    FlImage image;
    bool mirror, streams;
    FlDType dtype;
    uint8_t *next;  /* It points into the target. */
    size_t waiting; /* This many bytes are at the start of `staged`. */
    FlRowTable tables[FL_MAX_CHANNELS];
    _Alignas(LINE) uint8_t mirrored[PIECE_BYTES + FL_SLACK];
    _Alignas(LINE) uint8_t converted[FL_MAX_CHANNELS][PIECE_BYTES];
    _Alignas(LINE) uint8_t staged[FLUSH_FROM + FL_MAX_CHANNELS * PIECE_BYTES + LINE];
} Emitter;

static void arrange_tables(Emitter *emitter, const FlValueTable *table)
{
    for (int c = 0; c < emitter->image.channels; c++) {
        uint16_t halves[256];
        const void *values = table->value[c];
        if (emitter->dtype != FL_FLOAT32) {
            emitter->kernels->narrow(values, 256, emitter->dtype, halves);
            values = halves;
        }
        emitter->kernels->arrange(values, fl_dtype_size(emitter->dtype), &emitter->tables[c]);
    }
}

/* Returns the target's values from column `x` on. They are in `buffer`, unless they needed no
 * conversion. */
static FL_ALWAYS_INLINE const void *convert(Emitter *emitter, int channel, int y, int x, int count,
                                            void *buffer)
{
    const FlRowKernels *kernels = emitter->kernels;
    int depth = emitter->image.depth, size = fl_dtype_size(emitter->dtype);
    const void *in = fl_image_row(&emitter->image, channel, y) +
                     (emitter->mirror ? emitter->image.width - x - count : x) * depth;
    if (emitter->mirror) {
        void *mirrored = size == depth ? buffer : emitter->mirrored;
        kernels->reverse(in, count, depth, mirrored);
        in = mirrored;
    }
    if (size == depth)
        return in;
    if (depth == 1)
        kernels->look_up(in, count, &emitter->tables[channel], size, buffer);
    else
        kernels->narrow(in, count, emitter->dtype, buffer);
    return buffer;
}

/* Moves the staged bytes to the target, but for a last part of a line. */
static void flush(Emitter *emitter)
{
    size_t size = emitter->waiting;
    size_t head = emitter->streams ? (size_t)fl_min(-(uintptr_t)emitter->next % LINE, size) : size;
    size_t lines = (size - head) / LINE * LINE;
    /* NOLINTBEGIN(clang-analyzer-unix.cstring.UninitializedRead): the kernels fill `staged`. */
    memcpy(emitter->next, emitter->staged, head);
    if (lines)
        emitter->kernels->stream(emitter->staged + head, lines, emitter->next + head);
    emitter->next += head + lines;
    emitter->waiting -= head + lines;
    memmove(emitter->staged, emitter->staged + head + lines, LINE);
    /* NOLINTEND(clang-analyzer-unix.cstring.UninitializedRead) */
}

static void commit(Emitter *emitter, size_t size)
{
    emitter->waiting += size;
    if (emitter->waiting >= FLUSH_FROM)
        flush(emitter);
}

static void emit_plane(Emitter *emitter, int channel)
{
    size_t size = fl_dtype_size(emitter->dtype);
    for (int y = 0; y < emitter->image.height; y++) {
        for (int x = 0; x < emitter->image.width; x += PIECE) {
            int count = fl_min(PIECE, emitter->image.width - x);
            void *buffer = emitter->staged + emitter->waiting;
            const void *values = convert(emitter, channel, y, x, count, buffer);
            if (values != buffer)
                memcpy(buffer, values, count * size);
            commit(emitter, count * size);
        }
    }
}

static void emit_interleaved(Emitter *emitter)
{
    size_t size = fl_dtype_size(emitter->dtype);
    for (int y = 0; y < emitter->image.height; y++) {
        for (int x = 0; x < emitter->image.width; x += PIECE) {
            int count = fl_min(PIECE, emitter->image.width - x);
            const void *planes[3];
            for (int c = 0; c < 3; c++)
                planes[c] = convert(emitter, c, y, x, count, emitter->converted[c]);
            uint8_t *buffer = emitter->staged + emitter->waiting;
            emitter->kernels->interleave(planes, count, size, buffer);
            commit(emitter, 3 * count * size);
        }
    }
}

void fl_emit(const FlImage *image, const FlValueTable *table, bool mirror, FlEmitTarget target)
{
    size_t values = (size_t)image->width * image->height * image->channels;
    Emitter emitter; /* An initialiser would clear the buffers. */
    emitter.kernels = fl_row_kernels();
    emitter.image = *image;
    emitter.mirror = mirror;
    emitter.streams = emitter.kernels->stream && !target.is_read_next &&
                      values * fl_dtype_size(target.dtype) >= STREAM_FROM;
    emitter.dtype = target.dtype;
    emitter.next = target.data;
    emitter.waiting = 0;
    if (image->depth == 1 && target.dtype != FL_UINT8)
        arrange_tables(&emitter, table);

    if (target.interleaved && image->channels == 3)
        emit_interleaved(&emitter);
    else
        for (int c = 0; c < image->channels; c++)
            emit_plane(&emitter, c);
    flush(&emitter);
    if (emitter.streams) {
        memcpy(emitter.next, emitter.staged, emitter.waiting);
        emitter.kernels->fence();
    }
}
