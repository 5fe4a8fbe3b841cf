#include "codec/decoder.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "codec/codec.h"
#include "codec/exif.h"
#include "codec/orientation.h"

#ifdef FL_HAVE_PNG
#define IF_PNG(entry) entry
#else
#define IF_PNG(entry)
#endif
#ifdef FL_HAVE_WEBP
#define IF_WEBP(entry) entry
#else
#define IF_WEBP(entry)
#endif

#define EACH_FORMAT(X) X(jpeg) IF_PNG(X(png)) IF_WEBP(X(webp)) X(npy)

#define CODEC(format) &fl_##format##_codec,
#define NAME(format) #format,
static const FlCodec *const codecs[] = {EACH_FORMAT(CODEC)};
static const char *const names[] = {EACH_FORMAT(NAME) NULL};

struct FlDecoder {
    void *states[FL_COUNT(codecs)];
    /* These describe the image that was probed last. */
    size_t format;
    FlBytes file;
    FlDecodeOptions options;
    int width, height;
    FlOrientation orientation;
};

const char *const *fl_decoder_formats(void)
{
    return names;
}

FlDecoder *fl_decoder_new(void)
{
    FlDecoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return NULL;
    for (size_t i = 0; i < FL_COUNT(codecs); i++) {
        decoder->states[i] = calloc(1, codecs[i]->state_size);
        if (!decoder->states[i]) {
            fl_decoder_free(decoder);
            return NULL;
        }
    }
    return decoder;
}

void fl_decoder_free(FlDecoder *decoder)
{
    if (!decoder)
        return;
    for (size_t i = 0; i < FL_COUNT(codecs); i++) {
        if (decoder->states[i] && codecs[i]->release)
            codecs[i]->release(decoder->states[i]);
        free(decoder->states[i]);
    }
    free(decoder);
}

static bool recognise(FlDecoder *decoder, FlHeader *header)
{
    for (size_t i = 0; i < FL_COUNT(codecs); i++) {
        *header = (FlHeader){0};
        if (codecs[i]->probe(decoder->states[i], decoder->file, &decoder->options, header)) {
            decoder->format = i;
            return true;
        }
    }
    return false;
}

static bool is_admissible(const FlHeader *header, const FlDecodeOptions *options)
{
    return fl_min(header->width, header->height) > 0 &&
           fl_max(header->width, header->height) <= FL_MAX_SIDE &&
           (int64_t)header->width * header->height <= options->max_pixels &&
           (options->mode != FL_MODE_LABELS || header->has_labels);
}

FlStatus fl_decoder_probe(FlDecoder *decoder, const uint8_t *data, size_t size,
                          const FlDecodeOptions *options, FlImageInfo *info)
{
    decoder->file = (FlBytes){data, size};
    decoder->options = *options;
    if (!fl_store_wants(options->jpeg_index, data, size))
        decoder->options.jpeg_index = NULL;
    FlHeader header;
    if (!recognise(decoder, &header) || !is_admissible(&header, options))
        return FL_DECLINED;
    int tag = 1;
    if (options->exif && !fl_exif_orientation(header.exif, header.xmp, &tag))
        return FL_DECLINED;
    bool is_wide = header.has_wide_labels && options->mode == FL_MODE_LABELS;
    if (is_wide && tag != 1) /* Only bytes can be turned. */
        return FL_DECLINED;

    decoder->width = header.width;
    decoder->height = header.height;
    decoder->orientation = fl_orientation_of_tag(tag);
    bool transposed = decoder->orientation.transposed;
    *info = (FlImageInfo){.width = transposed ? header.height : header.width,
                          .height = transposed ? header.width : header.height,
                          .can_shrink = header.can_shrink,
                          .is_skimmed = header.is_skimmed,
                          .is_array = header.is_array,
                          .depth = is_wide ? sizeof(int32_t) : 1};
    return FL_OK;
}

bool fl_decoder_recall(FlDecoder *decoder, FlArena *arena, FlHash *index_key)
{
    const FlCodec *codec = codecs[decoder->format];
    return codec->recall && codec->recall(decoder->states[decoder->format], decoder->file,
                                          &decoder->options, arena, index_key);
}

/* Uses Pillow's ITU-R 601 weights, in 16-bit fixed point. The result replaces the red plane. */
static void convert_to_gray(FlImage *image)
{
    int width = image->width;
    for (int y = 0; y < image->height; y++) {
        uint8_t *restrict red = fl_image_row(image, 0, y);
        const uint8_t *green = fl_image_row(image, 1, y), *blue = fl_image_row(image, 2, y);
        for (int x = 0; x < width; x++)
            red[x] = (red[x] * 19595U + green[x] * 38470U + blue[x] * 7471U + 0x8000) >> 16;
    }
    image->channels = 1;
}

FlStatus fl_decoder_read(FlDecoder *decoder, FlRect region, int shrink, FlArena *arena,
                         FlImage *image, FlDecodePath *path)
{
    FlReadRequest request = {
        .file = decoder->file,
        .options = &decoder->options,
        .region =
            fl_stored_region(decoder->orientation, region, fl_divide_up(decoder->width, shrink),
                             fl_divide_up(decoder->height, shrink)),
        .shrink = shrink,
    };
    size_t format = decoder->format;
    FlStatus status = codecs[format]->read(decoder->states[format], &request, arena, image, path);
    if (status != FL_OK)
        return status;

    FlColorMode mode = decoder->options.mode;
    if (mode == FL_MODE_GRAY && image->channels == 3)
        convert_to_gray(image);
    if (!fl_turn_upright(decoder->orientation, image, arena))
        return FL_NO_MEMORY;
    if (mode == FL_MODE_RGB && image->channels == 1) {
        image->plane[1] = image->plane[2] = image->plane[0];
        image->channels = 3;
    }
    return FL_OK;
}
