#include "codec/png_chunks.h"

#include "base/numeric.h"

enum {
    CHUNK_OVERHEAD = 12, /* This covers the length, the name and the checksum. */
    IHDR_SIZE = 13,
    MAX_DEFLATE_RATIO = 1032,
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
    FlPngLayout *layout = walk->layout;
    if (stream.size < FL_PNG_MAX_TEXT / MAX_DEFLATE_RATIO) {
        walk->text_size += stream.size * MAX_DEFLATE_RATIO;
        return true;
    }
    if (layout->suspect_count == FL_PNG_MAX_SUSPECTS)
        return false;
    walk->text_size += FL_PNG_MAX_TEXT;
    layout->suspects[layout->suspect_count++] = stream;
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

bool fl_png_read_chunks(FlBytes file, const FlDecodeOptions *options, FlHeader *header,
                        FlPngLayout *layout)
{
    if (!FL_STARTS_WITH(file, FL_PNG_SIGNATURE))
        return false;
    FlBytes rest = fl_bytes_after(file, sizeof FL_PNG_SIGNATURE - 1);
    Chunk chunk;
    if (!next_chunk(&rest, &chunk) || !is_named(&chunk, "IHDR") || chunk.body.size != IHDR_SIZE)
        return false;
    header->width = (int)fl_big_endian(chunk.body.data, 4);
    header->height = (int)fl_big_endian(chunk.body.data + 4, 4);
    *layout = (FlPngLayout){.bit_depth = chunk.body.data[8], .color_type = chunk.body.data[9]};

    Walk walk = {options, header, layout, 0};
    bool past_pixels = false;
    while (next_chunk(&rest, &chunk)) {
        bool critical = !(chunk.name[0] & 0x20);
        if (is_named(&chunk, "IEND"))
            return past_pixels && walk.text_size <= MAX_TOTAL_TEXT;
        if (is_named(&chunk, "IDAT")) {
            past_pixels = true;
        } else if (critical || is_named(&chunk, "tRNS")) {
            /* libpng checks these, but stops at the pixels. */
            if (past_pixels)
                return false;
            if (is_named(&chunk, "PLTE"))
                layout->palette = chunk.body;
        } else if (!read_ancillary(&walk, &chunk)) {
            return false;
        }
    }
    return false;
}
