/* Decodes still WebP images through libwebp. Pillow reads them with that library's demuxer, which
 * is stricter than its decoder, so only a container that is laid out as specified is accepted. */
#include "codec/codec.h"

#ifdef FL_HAVE_WEBP
#include <webp/decode.h>

#include "base/numeric.h"
#include "base/planar.h"

enum { HAS_XMP = 0x04, HAS_EXIF = 0x08, HAS_ALPHA = 0x10, HAS_PROFILE = 0x20 };
enum { CHUNK_HEADER_SIZE = 8, VP8X_SIZE = 10 };
/* Chroma is interpolated from its neighbours, except at a crop's sides. */
enum { CROP_MARGIN = 2 };
/* A WebP's index is one byte, which says that the whole file has been decoded without an error. The
 * version seeds its key, with the letters "WEBP". */
enum { FORMAT_VERSION = 1, SOUND = 1, MIN_INDEXED_SIZE = 8 << 10 };
#define KEY_SEED (UINT64_C(0x57454250) << 32 | FORMAT_VERSION)

typedef struct Webp {
    FlBytes frame; /* This is the image's chunk, with the alpha chunk before it. */
    int width, height;
} Webp;

typedef struct Chunk {
    FlBytes whole, body; /* `whole` starts with the name, and includes the padding. */
} Chunk;

static bool next_chunk(FlBytes *rest, Chunk *chunk)
{
    if (rest->size < CHUNK_HEADER_SIZE)
        return false;
    uint64_t size = fl_little_endian(rest->data + 4, 4);
    uint64_t span = CHUNK_HEADER_SIZE + size + (size & 1);
    if (span > rest->size)
        return false;
    *chunk = (Chunk){{rest->data, span}, {rest->data + CHUNK_HEADER_SIZE, size}};
    *rest = fl_bytes_after(*rest, span);
    return true;
}

static bool is_image(const Chunk *chunk)
{
    return FL_STARTS_WITH(chunk->whole, "VP8 ") || FL_STARTS_WITH(chunk->whole, "VP8L");
}

/* Reads the chunks that follow a VP8X chunk with these flags. */
static bool read_extended(Webp *webp, FlBytes rest, int flags, FlHeader *header)
{
    if (flags & ~(HAS_XMP | HAS_EXIF | HAS_ALPHA | HAS_PROFILE))
        return false;
    webp->frame = (FlBytes){0};
    Chunk chunk;
    while (next_chunk(&rest, &chunk)) {
        FlBytes name = chunk.whole;
        if (FL_STARTS_WITH(name, "ALPH")) {
            if (webp->frame.data || !(flags & HAS_ALPHA) || !next_chunk(&rest, &chunk) ||
                !FL_STARTS_WITH(chunk.whole, "VP8 "))
                return false;
            webp->frame = (FlBytes){name.data, name.size + chunk.whole.size};
        } else if (is_image(&chunk) && !webp->frame.data) {
            webp->frame = chunk.whole;
        } else if (FL_STARTS_WITH(name, "VP8") || FL_STARTS_WITH(name, "AN")) {
            return false;
        } else if (FL_STARTS_WITH(name, "EXIF") && (flags & HAS_EXIF) && !header->exif.data) {
            header->exif = chunk.body;
        } else if (FL_STARTS_WITH(name, "XMP ") && (flags & HAS_XMP) && !header->xmp.data) {
            header->xmp = chunk.body;
        }
    }
    return rest.size == 0 && webp->frame.data;
}

static bool read_container(Webp *webp, FlBytes file, FlHeader *header)
{
    Chunk riff, first;
    if (!FL_STARTS_WITH(file, "RIFF") || !next_chunk(&file, &riff) ||
        !FL_STARTS_WITH(riff.body, "WEBP"))
        return false;
    FlBytes rest = fl_bytes_after(riff.body, 4);
    if (!next_chunk(&rest, &first))
        return false;
    if (FL_STARTS_WITH(first.whole, "VP8X"))
        return first.body.size == VP8X_SIZE &&
               read_extended(webp, rest, first.body.data[0], header);
    webp->frame = first.whole;
    return is_image(&first) && rest.size == 0;
}

static bool probe_webp(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    (void)options;
    Webp *webp = state;
    /* The library checks that the frame fills the canvas. */
    if (!read_container(webp, file, header) ||
        !WebPGetInfo(file.data, file.size, &webp->width, &webp->height))
        return false;
    header->width = webp->width;
    header->height = webp->height;
    return true;
}

static bool is_known_sound(FlStore *store, FlHash key, FlArena *arena)
{
    size_t size = 0;
    const uint8_t *value = fl_store_get(store, key, arena, &size);
    return value && size == 1 && value[0] == SOUND;
}

/* A crop starts at even coordinates. In a file that is not known to be sound it runs to the last
 * row, so that no damage goes unseen. */
static FlRect crop_around(const Webp *webp, FlRect region, bool is_sound)
{
    int left = fl_max(region.x - CROP_MARGIN, 0) & ~1, top = fl_max(region.y - CROP_MARGIN, 0) & ~1;
    int right = fl_min(region.x + region.width + CROP_MARGIN, webp->width);
    int bottom =
        is_sound ? fl_min(region.y + region.height + CROP_MARGIN, webp->height) : webp->height;
    return (FlRect){left, top, right - left, bottom - top};
}

static FlStatus read_webp(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                          FlDecodePath *path)
{
    const Webp *webp = state;
    FlBytes file = request->file;
    FlRect region = request->region;
    bool could_stop_early =
        region.y + region.height < webp->height && file.size >= MIN_INDEXED_SIZE;
    FlStore *store = could_stop_early ? request->options->jpeg_index : NULL;
    FlHash key = store ? fl_hash(file.data, file.size, KEY_SEED) : (FlHash){0};
    bool is_sound = store && is_known_sound(store, key, arena);
    FlRect crop = crop_around(webp, region, is_sound);
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return FL_DECLINED;
    if (!fl_image_alloc(image, arena, region.width, region.height, 3, 1))
        return FL_NO_MEMORY;
    size_t mark = fl_arena_mark(arena), stride = (size_t)crop.width * 4;
    uint8_t *pixels = fl_arena_alloc(arena, stride * crop.height);
    if (!pixels)
        return FL_NO_MEMORY;

    config.options = (WebPDecoderOptions){.use_cropping = 1,
                                          .crop_left = crop.x,
                                          .crop_top = crop.y,
                                          .crop_width = crop.width,
                                          .crop_height = crop.height};
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){pixels, (int)stride, stride * crop.height};
    if (WebPDecode(webp->frame.data, webp->frame.size, &config) != VP8_STATUS_OK)
        return FL_DECLINED;
    if (store && !is_sound)
        fl_store_put(store, key, (uint8_t[]){SOUND}, 1);
    pixels += (region.y - crop.y) * stride + (region.x - crop.x) * 4;
    for (int y = 0; y < region.height; y++)
        fl_split_row(image, y, pixels + y * stride, 4);
    fl_arena_rewind(arena, mark);
    *path = FL_PATH_WEBP;
    return FL_OK;
}

const FlCodec fl_webp_codec = {sizeof(Webp), probe_webp, read_webp, NULL, NULL};
#endif
