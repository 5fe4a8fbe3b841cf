#include "codec/jpeg/stream.h"

#include <string.h>

#include "codec/jpeg/kernels.h"
#include "codec/jpeg/marker_codes.h"

enum { MIN_CHUNK = 1024 };

FlStatus fl_jpeg_stream_init(FlJpegStream *stream, const FlJpegHeader *header, uint32_t bits,
                             FlArena *arena)
{
    size_t size = header->end - header->scan, wanted = (size_t)bits / 8 + 1;
    size_t capacity = size < wanted + MIN_CHUNK ? size : wanted + MIN_CHUNK;
    int intervals = (fl_jpeg_mcus(header) - 1) / header->restart_interval + 1;
    uint8_t *bytes = fl_arena_alloc(arena, capacity + FL_JPEG_STREAM_PADDING);
    uint32_t *restarts = fl_arena_alloc(arena, intervals * sizeof *restarts);
    if (!bytes || !restarts)
        return FL_NO_MEMORY;
    *stream = (FlJpegStream){.bytes = bytes, .restarts = restarts, .restart_count = 1};
    restarts[0] = 0;

    const FlJpegKernels *kernels = fl_jpeg_kernels();
    const uint8_t *in = header->scan, *last = header->end - 1;
    size_t made = 0;
    while (made < wanted && !stream->complete) {
        if (in >= last)
            return FL_DECLINED;
        const uint8_t *stop = (size_t)(last - in) < capacity - made ? last : in + (capacity - made);
        made += kernels->unstuff(&in, stop, bytes + made);
        if (in >= stop)
            continue;
        while (in < last && *in == 0xff) /* This skips the marker's own 0xff and any fill bytes. */
            in++;
        int marker = *in++;
        if (marker == EOI)
            stream->complete = true;
        else if (marker == RST0 + (stream->restart_count - 1) % 8 &&
                 stream->restart_count < intervals)
            restarts[stream->restart_count++] = (uint32_t)made * 8;
        else
            return FL_DECLINED;
    }
    memset(bytes + made, 0, FL_JPEG_STREAM_PADDING);
    stream->bits = (uint32_t)made * 8;
    return FL_OK;
}
