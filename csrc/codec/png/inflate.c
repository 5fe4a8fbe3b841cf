/* ISA-L has no call that stops between blocks, where we check headers and note restart points. So
 * each block is given to it as the last of a stream. It forgets the bit at which a stream ended
 * once it has delivered all the output, so a byte is held back until that bit has been read from
 * its state. Should a release work otherwise, the checksum fails and the file goes to Pillow. */
#include "codec/png/inflate.h"

#ifdef FL_HAVE_PNG
#include <isa-l/igzip_lib.h>

#include "base/numeric.h"
#include "codec/png/block_header.h"

enum {
    MAX_STEP = 65536, /* A stored block fits in one step. */
    CAPACITY = FL_DEFLATE_WINDOW + 2 * MAX_STEP,
    MIN_SLICE = 1024,
    MAX_SLICE = 1 << 20,
    CHECKSUM_SIZE = 4,
    /* Each coded block costs a copy of the window, so zlib is far faster on a stream of tiny ones.
     * Beyond the free blocks, they must have this many bits on average. */
    FREE_BLOCKS = 1024,
    MIN_BLOCK_BITS = 128,
};

struct FlInflater {
    struct inflate_state *library;
    /* It holds the latest output, and at least a window of it if there has been so much. */
    uint8_t *buffer;
    size_t taken, filled;
    FlBytes stream;
    uint64_t bit;      /* The next block starts here, unless `in_block` is set. */
    uint64_t produced; /* It counts the bytes of output since the start or the restart. */
    uint64_t wanted;
    uint64_t coded_blocks;
    bool in_block, saw_last_block, verifies;
    uint32_t checksum;
    FlInflateWatch *watch;
};

FlInflater *fl_inflater_new(FlArena *arena)
{
    FlInflater *inflater = fl_arena_alloc(arena, sizeof *inflater);
    struct inflate_state *library = fl_arena_alloc(arena, sizeof *library);
    uint8_t *buffer = fl_arena_alloc(arena, CAPACITY);
    if (!inflater || !library || !buffer)
        return NULL;
    *inflater = (FlInflater){.library = library, .buffer = buffer};
    return inflater;
}

void fl_inflater_restart(FlInflater *inflater, FlBytes stream, uint64_t bit, FlBytes window,
                         uint64_t wanted)
{
    *inflater = (FlInflater){.library = inflater->library,
                             .buffer = inflater->buffer,
                             .taken = window.size,
                             .filled = window.size,
                             .stream = stream,
                             .bit = bit,
                             .wanted = wanted};
    if (window.size)
        memcpy(inflater->buffer, window.data, window.size);
}

bool fl_inflater_start(FlInflater *inflater, FlBytes stream, FlInflateWatch *watch)
{
    enum { DEFLATE = 8, MAX_WINDOW_CODE = 7, HAS_DICTIONARY = 0x20 };
    fl_inflater_restart(inflater, stream, FL_ZLIB_HEADER_BITS, (FlBytes){0}, UINT64_MAX);
    inflater->verifies = true;
    inflater->checksum = 1;
    inflater->watch = watch;
    return stream.size >= 2 && fl_big_endian(stream.data, 2) % 31 == 0 &&
           stream.data[0] % 16 == DEFLATE && stream.data[0] / 16 <= MAX_WINDOW_CODE &&
           !(stream.data[1] & HAS_DICTIONARY);
}

static void add_output(FlInflater *inflater, size_t size)
{
    if (inflater->verifies && size)
        inflater->checksum =
            isal_adler32(inflater->checksum, inflater->buffer + inflater->filled, size);
    inflater->filled += size;
    inflater->produced += size;
}

static void tell_watch(const FlInflater *inflater)
{
    FlInflateWatch *watch = inflater->watch;
    if (!watch || watch->is_found || inflater->bit < watch->earliest.bit ||
        inflater->produced < watch->earliest.offset)
        return;
    watch->is_found = true;
    watch->found = (FlInflatePoint){inflater->bit, inflater->produced};
    memcpy(watch->window, inflater->buffer + inflater->filled - FL_DEFLATE_WINDOW,
           FL_DEFLATE_WINDOW);
}

static bool begin_block(FlInflater *inflater)
{
    FlDeflateBlock block;
    if (inflater->saw_last_block ||
        !fl_deflate_read_header(inflater->stream, inflater->bit, &block))
        return false;
    tell_watch(inflater);
    inflater->saw_last_block = block.is_last;
    if (!block.is_coded) {
        memcpy(inflater->buffer + inflater->filled, block.stored.data, block.stored.size);
        add_output(inflater, block.stored.size);
        inflater->bit = block.end;
        return true;
    }
    if (inflater->verifies &&
        ++inflater->coded_blocks > FREE_BLOCKS + inflater->bit / MIN_BLOCK_BITS)
        return false;
    struct inflate_state *library = inflater->library;
    const uint8_t *first = inflater->stream.data + inflater->bit / 8;
    isal_inflate_init(library);
    library->read_in = *first >> inflater->bit % 8 | 1; /* The lowest bit marks the last block. */
    library->read_in_length = 8 - (int)(inflater->bit % 8);
    library->next_in = (uint8_t *)first + 1;
    inflater->in_block = true;
    return isal_inflate_set_dict(library, inflater->buffer, inflater->filled) == COMP_OK;
}

static size_t undelivered(const struct inflate_state *library)
{
    return library->tmp_out_valid - library->tmp_out_processed;
}

static bool continue_block(FlInflater *inflater)
{
    struct inflate_state *library = inflater->library;
    const uint8_t *input = library->next_in, *end = inflater->stream.data + inflater->stream.size;
    size_t waiting = undelivered(library);
    bool is_decoded = library->block_state == ISAL_BLOCK_INPUT_DONE;
    size_t size = fl_min_u64(is_decoded || !waiting ? waiting : waiting - 1, MAX_STEP);
    /* The library decodes ahead as far as its input goes, so that is given in slices. */
    uint64_t missing =
        inflater->wanted - fl_min_u64(inflater->wanted, inflater->produced + waiting);
    library->avail_in = fl_min_u64(end - input, fl_min_u64(MIN_SLICE + missing / 2, MAX_SLICE));
    library->next_out = inflater->buffer + inflater->filled;
    library->avail_out = size;
    if (isal_inflate(library) != ISAL_DECOMP_OK || library->avail_out != 0)
        return false;
    add_output(inflater, size);
    if (library->block_state == ISAL_BLOCK_FINISH) {
        inflater->in_block = false;
        return is_decoded;
    }
    inflater->bit =
        8 * (uint64_t)(library->next_in - inflater->stream.data) - library->read_in_length;
    return size > 0 || library->next_in != input || undelivered(library) != waiting ||
           library->block_state == ISAL_BLOCK_INPUT_DONE;
}

/* Makes some progress, which may give no output. All earlier output has been taken. */
static bool step(FlInflater *inflater)
{
    if (inflater->filled + MAX_STEP > CAPACITY) {
        memcpy(inflater->buffer, inflater->buffer + inflater->filled - FL_DEFLATE_WINDOW,
               FL_DEFLATE_WINDOW);
        inflater->filled = FL_DEFLATE_WINDOW;
    }
    inflater->taken = inflater->filled;
    return inflater->in_block ? continue_block(inflater) : begin_block(inflater);
}

bool fl_inflater_read(FlInflater *inflater, uint8_t *to, uint64_t size)
{
    for (;;) {
        size_t part = fl_min_u64(size, inflater->filled - inflater->taken);
        if (to) {
            memcpy(to, inflater->buffer + inflater->taken, part);
            to += part;
        }
        inflater->taken += part;
        size -= part;
        if (size == 0)
            return true;
        if (!step(inflater))
            return false;
    }
}

bool fl_inflater_finish(FlInflater *inflater, uint64_t most)
{
    uint64_t limit = inflater->produced - (inflater->filled - inflater->taken) + most;
    inflater->watch = NULL;
    while (inflater->produced <= limit && (inflater->in_block || !inflater->saw_last_block))
        if (!step(inflater))
            return false;
    uint64_t end = (inflater->bit + 7) / 8;
    return inflater->produced <= limit && end + CHECKSUM_SIZE <= inflater->stream.size &&
           fl_big_endian(inflater->stream.data + end, CHECKSUM_SIZE) == inflater->checksum;
}
#endif
