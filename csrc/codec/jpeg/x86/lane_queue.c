#include "base/cpu.h"

#if FL_X86
#include "codec/jpeg/x86/lanes.h"

enum { SIZE_CLASSES = 32, BITS_PER_CLASS = 128 };

static int size_class(const FlJpegPiece *piece)
{
    uint32_t size = piece->bits / BITS_PER_CLASS;
    return size < SIZE_CLASSES ? SIZE_CLASSES - 1 - (int)size : 0;
}

bool fl_jpeg_queue_init(FlJpegQueue *queue, const FlJpegLaneWork *work, FlArena *arena)
{
    int count = work->piece_count, first[SIZE_CLASSES + 1] = {0};
    uint32_t *memory = fl_arena_alloc(arena, 3 * (size_t)count * sizeof *memory);
    if (!memory)
        return false;
    *queue = (FlJpegQueue){memory, memory + count, memory + 2 * count, 0, count};
    for (int i = 0; i < count; i++)
        first[size_class(&work->pieces[i]) + 1]++;
    for (int i = 1; i < SIZE_CLASSES; i++)
        first[i] += first[i - 1];
    for (int i = 0; i < count; i++) {
        const FlJpegPiece *piece = &work->pieces[i];
        int place = first[size_class(piece)]++;
        queue->position[place] = piece->start.position;
        queue->out[place] = (piece->first_block + 1) * 64;
        queue->end[place] = (piece->end_block + 1) * 64;
    }
    return true;
}
#endif
