/* Decodes NumPy's .npy files that hold a uint8 image, with the header that numpy.save writes. */
#include <string.h>

#include "base/planar.h"
#include "codec/codec.h"

typedef struct Layout {
    const uint8_t *pixels;
    int width, channels;
} Layout;

static bool skip(FlBytes *text, const char *expected)
{
    size_t size = strlen(expected);
    if (text->size < size || memcmp(text->data, expected, size) != 0)
        return false;
    *text = fl_bytes_after(*text, size);
    return true;
}

static bool read_side(FlBytes *text, int *side)
{
    for (*side = 0; text->size > 0 && *side <= FL_MAX_SIDE; text->data++, text->size--) {
        if (*text->data < '0' || *text->data > '9')
            return *side > 0;
        *side = *side * 10 + (*text->data - '0');
        if (*side == 0)
            return false;
    }
    return false;
}

static bool probe(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    (void)options;
    static const uint8_t MAGIC[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0};
    enum { PREFIX = sizeof MAGIC + 2 };
    if (file.size < PREFIX || memcmp(file.data, MAGIC, sizeof MAGIC) != 0)
        return false;
    FlBytes text = {file.data + PREFIX, fl_little_endian(file.data + sizeof MAGIC, 2)};
    if (text.size > file.size - PREFIX)
        return false;
    Layout *layout = state;
    *layout = (Layout){.pixels = text.data + text.size, .channels = 1};
    size_t available = file.size - PREFIX - text.size;
    if (!skip(&text, "{'descr': '|u1', 'fortran_order': False, 'shape': (") ||
        !read_side(&text, &header->height) || !skip(&text, ", ") ||
        !read_side(&text, &header->width))
        return false;
    if (skip(&text, ", 3"))
        layout->channels = 3;
    else
        skip(&text, ", 1");
    if (!skip(&text, "), }"))
        return false;
    while (skip(&text, " "))
        ;
    layout->width = header->width;
    header->has_labels = layout->channels == 1;
    header->is_array = true;
    return skip(&text, "\n") && text.size == 0 &&
           (uint64_t)header->width * header->height * layout->channels <= available;
}

static FlStatus read_region(void *state, const FlReadRequest *request, FlArena *arena,
                            FlImage *image, FlDecodePath *path)
{
    const Layout *layout = state;
    FlRect region = request->region;
    if (!fl_image_alloc(image, arena, region.width, region.height, layout->channels, 1))
        return FL_NO_MEMORY;
    for (int y = 0; y < region.height; y++) {
        const uint8_t *row =
            layout->pixels + ((size_t)(region.y + y) * layout->width + region.x) * layout->channels;
        if (layout->channels == 3)
            fl_split_row(image, y, row, 3);
        else
            memcpy(fl_image_row(image, 0, y), row, region.width);
    }
    *path = FL_PATH_NPY;
    return FL_OK;
}

const FlCodec fl_npy_codec = {
    .state_size = sizeof(Layout), .probe = probe, .read = read_region, NULL};
