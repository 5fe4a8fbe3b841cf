/* JPEG: by the seeking decoder where it applies, else by libjpeg-turbo. */
#include "codec/codec.h"
#include "codec/jpeg_markers.h"
#include "codec/libjpeg.h"

typedef struct Jpeg {
    FlLibjpeg *library; /* made at first use */
} Jpeg;

static bool probe_jpeg(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    (void)state;
    (void)options;
    return fl_jpeg_read_markers(file, header);
}

static FlStatus read_jpeg(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                          FlDecodePath *path)
{
    Jpeg *jpeg = state;
    if (!jpeg->library)
        jpeg->library = fl_libjpeg_new();
    if (!jpeg->library)
        return FL_NO_MEMORY;
    *path = FL_PATH_LIBJPEG;
    return fl_libjpeg_read(jpeg->library, request, arena, image);
}

static void release_jpeg(void *state)
{
    Jpeg *jpeg = state;
    fl_libjpeg_free(jpeg->library);
}

const FlCodec fl_jpeg_codec = {sizeof(Jpeg), probe_jpeg, read_jpeg, release_jpeg};
