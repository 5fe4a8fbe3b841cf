#include "codec/png/chunks.h"

#ifdef FL_HAVE_PNG
#include <isa-l/crc.h>

#include "base/numeric.h"
#include "codec/png/inflate.h"

#define SIGNATURE "\x89PNG\r\n\x1A\n"

enum {
    CHUNK_OVERHEAD = 12, /* This covers the length, the name and the checksum. */
    IHDR_SIZE = 13,
    MAX_PALETTE_SIZE = 3 * 256,
    MAX_TOTAL_TEXT = 64 * FL_PNG_MAX_TEXT,
};

typedef struct Chunk {
    const uint8_t *name;
    FlBytes body;
} Chunk;

typedef struct Walk {
    const FlDecodeOptions *options;
    FlHeader *header;
    FlPngLayout *layout;
    FlPngSuspects *suspects;
    bool has_transparency;
    uint64_t text_size; /* It is an upper bound. */
} Walk;

static bool is_chunk_name(const uint8_t *name)
{
    for (int i = 0; i < 4; i++)
        if ((name[i] | 0x20) < 'a' || (name[i] | 0x20) > 'z')
            return false;
    return true;
}

static bool next_chunk(FlBytes *rest, Chunk *chunk)
{
    if (rest->size < CHUNK_OVERHEAD)
        return false;
    size_t size = fl_big_endian(rest->data, 4);
    if (size > rest->size - CHUNK_OVERHEAD || !is_chunk_name(rest->data + 4))
        return false;
    *chunk = (Chunk){rest->data + 4, {rest->data + 8, size}};
    *rest = fl_bytes_after(*rest, size + CHUNK_OVERHEAD);
    return true;
}

static bool is_named(const Chunk *chunk, const char *name)
{
    return memcmp(chunk->name, name, 4) == 0;
}

static bool skip_string(FlBytes *bytes)
{
    const uint8_t *end = memchr(bytes->data, 0, bytes->size);
    if (end)
        *bytes = fl_bytes_after(*bytes, end + 1 - bytes->data);
    return end != NULL;
}

static bool note_stream(Walk *walk, FlBytes stream)
{
    FlPngSuspects *suspects = walk->suspects;
    if (stream.size < FL_PNG_MAX_TEXT / FL_DEFLATE_MAX_RATIO) {
        walk->text_size += stream.size * FL_DEFLATE_MAX_RATIO;
        return true;
    }
    if (suspects->count == FL_PNG_MAX_SUSPECTS)
        return false;
    walk->text_size += FL_PNG_MAX_TEXT;
    suspects->streams[suspects->count++] = stream;
    return true;
}

/* Reads a keyword, a method and a stream, as in zTXt and iCCP. */
static bool read_compressed(Walk *walk, FlBytes body)
{
    return skip_string(&body) && FL_STARTS_WITH(body, "\0") &&
           note_stream(walk, fl_bytes_after(body, 1));
}

/* Pillow keeps texts in one dictionary with its own notes on the image, by keyword. */
static bool keyword_is_inert(const Walk *walk, FlBytes body)
{
    if (FL_STARTS_WITH(body, "interlace") || FL_STARTS_WITH(body, "bbox") ||
        FL_STARTS_WITH(body, "transparency"))
        return false;
    return !walk->options->exif ||
           !(FL_STARTS_WITH(body, "exif\0") || FL_STARTS_WITH(body, "xmp\0") ||
             FL_STARTS_WITH(body, "Raw profile type exif") ||
             FL_STARTS_WITH(body, "XML:com.adobe.xmp"));
}

static bool read_international_text(Walk *walk, FlBytes body)
{
    FlBytes text = body;
    if (!skip_string(&text) || text.size < 2)
        return false;
    bool compressed = text.data[0];
    text = fl_bytes_after(text, 2);
    /* This skips the language, and then the translated keyword. */
    for (int i = 0; i < 2; i++)
        if (!skip_string(&text))
            return false;
    if (FL_STARTS_WITH(body, "XML:com.adobe.xmp\0") && !compressed && !walk->header->xmp.data) {
        walk->header->xmp = text;
        return true;
    }
    return keyword_is_inert(walk, body) && (!compressed || note_stream(walk, text));
}

static bool read_ancillary(Walk *walk, const Chunk *chunk)
{
    static const struct {
        const char *name;
        size_t size;
    } fixed_sizes[] = {{"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1}, {"pHYs", 9}};

    FlBytes body = chunk->body;
    walk->text_size += body.size;
    for (size_t i = 0; i < FL_COUNT(fixed_sizes); i++)
        if (is_named(chunk, fixed_sizes[i].name))
            return body.size == fixed_sizes[i].size;
    if (is_named(chunk, "iCCP"))
        return read_compressed(walk, body);
    if (is_named(chunk, "tEXt"))
        return memchr(body.data, 0, body.size) && keyword_is_inert(walk, body);
    if (is_named(chunk, "zTXt"))
        return keyword_is_inert(walk, body) && read_compressed(walk, body);
    if (is_named(chunk, "iTXt"))
        return read_international_text(walk, body);
    if (is_named(chunk, "eXIf"))
        walk->header->exif = body;
    return !is_named(chunk, "acTL") && !is_named(chunk, "fcTL") && !is_named(chunk, "fdAT");
}

static bool has_right_checksum(const Chunk *chunk)
{
    FlBytes body = chunk->body;
    return crc32_gzip_refl(0, chunk->name, 4 + body.size) ==
           fl_big_endian(body.data + body.size, 4);
}

static bool read_image_header(FlBytes body, FlPngLayout *layout)
{
    /* For each colour type, this is the sum of the bit depths that it allows. */
    static const uint8_t depths[] = {31, 0, 24, 15, 24, 0, 24};
    if (body.size != IHDR_SIZE)
        return false;
    uint32_t width = fl_big_endian(body.data, 4), height = fl_big_endian(body.data + 4, 4);
    int depth = body.data[8], type = body.data[9];
    *layout = (FlPngLayout){(int)width, (int)height, depth, type, .is_interlaced = body.data[12]};
    /* The compression method and the filter method are zero, and the interlace method 0 or 1. */
    return width <= FL_MAX_SIDE && height <= FL_MAX_SIDE && type < (int)FL_COUNT(depths) &&
           (depths[type] & depth) && !(depth & (depth - 1)) &&
           fl_big_endian(body.data + 10, 3) <= 1;
}

static bool read_palette(Walk *walk, FlBytes body)
{
    if (walk->layout->palette.data || walk->has_transparency)
        return false;
    walk->layout->palette = body;
    return body.size > 0 && body.size <= MAX_PALETTE_SIZE && body.size % 3 == 0;
}

/* The pixels do not depend on this chunk, but Pillow's `convert` may fail on an irregular one. */
static bool read_transparency(Walk *walk, FlBytes body)
{
    const FlPngLayout *layout = walk->layout;
    if (walk->has_transparency || (layout->color_type & FL_PNG_HAS_ALPHA))
        return false;
    walk->has_transparency = true;
    if (layout->color_type & FL_PNG_HAS_PALETTE)
        return body.size > 0 && body.size <= layout->palette.size / 3;
    if (body.size != (layout->color_type & FL_PNG_HAS_COLOR ? 6U : 2U))
        return false;
    for (size_t i = 0; i < body.size; i += 2)
        if (fl_big_endian(body.data + i, 2) >> layout->bit_depth)
            return false;
    return true;
}

static bool read_pixel_chunk(FlPngLayout *layout, const Chunk *chunk)
{
    FlBytes *chunks = &layout->pixel_chunks;
    const uint8_t *start = chunk->name - 4;
    if (!chunks->data)
        chunks->data = start;
    bool follows = start == chunks->data + chunks->size;
    chunks->size += CHUNK_OVERHEAD + chunk->body.size;
    layout->stream_size += chunk->body.size;
    return follows;
}

static bool read_chunk(Walk *walk, const Chunk *chunk)
{
    if (is_named(chunk, "IDAT"))
        return read_pixel_chunk(walk->layout, chunk);
    /* Pillow verifies checksums only before the pixels. */
    bool before_pixels = !walk->layout->pixel_chunks.data, is_critical = !(chunk->name[0] & 0x20);
    if (before_pixels && !has_right_checksum(chunk))
        return false;
    if (is_named(chunk, "PLTE"))
        return before_pixels && read_palette(walk, chunk->body);
    if (is_named(chunk, "tRNS"))
        return before_pixels && read_transparency(walk, chunk->body);
    return !is_critical && read_ancillary(walk, chunk);
}

bool fl_png_read_chunks(FlBytes file, const FlDecodeOptions *options, FlHeader *header,
                        FlPngLayout *layout, FlPngSuspects *suspects)
{
    if (!FL_STARTS_WITH(file, SIGNATURE))
        return false;
    FlBytes rest = fl_bytes_after(file, sizeof SIGNATURE - 1);
    Chunk chunk;
    if (!next_chunk(&rest, &chunk) || !is_named(&chunk, "IHDR") || !has_right_checksum(&chunk) ||
        !read_image_header(chunk.body, layout))
        return false;
    header->width = layout->width;
    header->height = layout->height;
    suspects->count = 0;

    Walk walk = {options, header, layout, suspects, false, 0};
    while (next_chunk(&rest, &chunk)) {
        if (is_named(&chunk, "IEND"))
            return layout->stream_size > 0 && walk.text_size <= MAX_TOTAL_TEXT &&
                   (layout->palette.data || !(layout->color_type & FL_PNG_HAS_PALETTE));
        if (!read_chunk(&walk, &chunk))
            return false;
    }
    return false;
}

FlBytes fl_png_stream(const FlPngLayout *layout, size_t start, size_t end, FlArena *arena)
{
    FlBytes rest = layout->pixel_chunks;
    Chunk chunk = {.body = {rest.data, 0}};
    size_t size = end - start;
    while (start >= chunk.body.size) {
        start -= chunk.body.size;
        if (!next_chunk(&rest, &chunk))
            return (FlBytes){rest.data, 0};
    }
    chunk.body = fl_bytes_after(chunk.body, start);
    if (size <= chunk.body.size)
        return (FlBytes){chunk.body.data, size};

    uint8_t *joined = fl_arena_alloc(arena, size);
    if (!joined)
        return (FlBytes){0};
    size_t filled = 0;
    do {
        size_t part = fl_min_u64(chunk.body.size, size - filled);
        memcpy(joined + filled, chunk.body.data, part);
        filled += part;
    } while (filled < size && next_chunk(&rest, &chunk));
    return (FlBytes){joined, filled};
}
#endif
