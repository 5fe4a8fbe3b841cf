/* Fuzzes the parsing of markers, chunks and EXIF. An input is two bytes of choices and a payload:
 * a whole file, a JPEG segment, or patches to a good file, so no seed corpus is needed. */
#include "support/check.h"
#include "support/sample_files.h"

enum { WHOLE_FILE, SEGMENT, EXIF_ENTRIES, PATCHES, INPUT_KINDS, MAX_PAYLOAD = 60000 };

static FlDecoder *decoder;
static FlArena arena;

/* A directory that starts with an orientation, so that all of it is checked. */
static FlBytes exif_with_entries(FlBytes entries, int count)
{
    static const char head[] = "Exif\0\0MM\0*\0\0\0\10\0?\1\22\0\3\0\0\0\1\0\6\0\0";
    size_t size = sizeof head - 1 + entries.size;
    uint8_t *exif = fl_arena_alloc(&arena, size);
    CHECK(exif);
    memcpy(exif, head, sizeof head - 1);
    *(uint8_t *)memchr(exif, '?', size) = count;
    memcpy(exif + sizeof head - 1, entries.data, entries.size);
    return (FlBytes){exif, size};
}

/* Each patch is an offset of two bytes and a value. */
static FlBytes patched(FlBytes file, FlBytes patches)
{
    uint8_t *copy = copy_with_slack(file, &arena);
    for (; patches.size >= 3; patches = fl_bytes_after(patches, 3))
        copy[fl_big_endian(patches.data, 2) % file.size] = patches.data[2];
    return (FlBytes){copy, file.size};
}

static FlBytes make_file(int kind, int choice, FlBytes payload)
{
    int count;
    const SampleFile *files = sample_files(&count);
    switch (kind) {
    case WHOLE_FILE:
        return (FlBytes){copy_with_slack(payload, &arena), payload.size};
    case SEGMENT:
        return jpeg_with_segment(files->bytes, 0xE0 + choice % 16, payload, &arena);
    case EXIF_ENTRIES:
        return jpeg_with_segment(files->bytes, 0xE1, exif_with_entries(payload, choice), &arena);
    default:
        return patched(files[choice % count].bytes, payload);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > MAX_PAYLOAD)
        return 0;
    if (!decoder)
        decoder = fl_decoder_new();
    fl_arena_reset(&arena);
    FlBytes file =
        make_file(data[0] % INPUT_KINDS, data[0] / INPUT_KINDS, (FlBytes){data + 2, size - 2});
    FlDecodeOptions options = {.mode = data[1] % 3, .exif = data[1] & 4, .max_pixels = 1 << 16};
    FlImageInfo info;
    if (fl_decoder_probe(decoder, file.data, file.size, &options, &info) != FL_OK)
        return 0;

    int shrink = info.can_shrink ? 1 << (data[1] >> 6) : 1;
    int width = (info.width + shrink - 1) / shrink, height = (info.height + shrink - 1) / shrink;
    FlRect region = {width / 3, height / 3, (width + 1) / 2, (height + 1) / 2};
    FlImage image;
    FlDecodePath path;
    if (fl_decoder_read(decoder, region, shrink, &arena, &image, &path) == FL_OK) {
        CHECK(image.width == region.width && image.height == region.height);
        CHECK_EQUAL(image.channels, options.mode == FL_MODE_RGB ? 3 : 1);
    }
    return 0;
}
