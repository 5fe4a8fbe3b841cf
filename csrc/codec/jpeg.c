/* Decodes JPEG, by the seeking decoder where that applies, or else by libjpeg-turbo. */
#include "codec/codec.h"
#include "codec/jpeg/progressive/read.h"
#include "codec/jpeg/seek.h"
#include "codec/jpeg_markers.h"
#include "codec/libjpeg.h"

/* Each is made at its first use. */
typedef struct Jpeg {
    FlJpegSeeker *seeker;
    FlLibjpeg *library;
} Jpeg;

static bool probe_jpeg(void *state, FlBytes file, const FlDecodeOptions *options, FlHeader *header)
{
    (void)state;
    if (!fl_jpeg_read_markers(file, header))
        return false;
    /* A progressive file is skimmed only from its index. */
    if (!header->is_skimmed && options->jpeg_index)
        header->is_skimmed = fl_jpeg_probe_progressive(&(FlJpegProgressive){0}, file);
    return true;
}

static FlStatus read_by_seeking(Jpeg *jpeg, const FlReadRequest *request, FlArena *arena,
                                FlImage *image, FlDecodePath *path)
{
    if (!jpeg->seeker)
        jpeg->seeker = fl_jpeg_seeker_new();
    if (!jpeg->seeker)
        return FL_NO_MEMORY;
    int width, height;
    bool indexed = false;
    FlStatus status =
        fl_jpeg_seeker_probe(jpeg->seeker, request->file.data, request->file.size, &width, &height);
    if (status != FL_OK)
        return status;
    FlStore *store = request->options->jpeg_index;
    fl_jpeg_seeker_use_memo(jpeg->seeker, request->options->memo);
    status = fl_jpeg_seeker_read(jpeg->seeker, store, request->region, request->shrink, arena,
                                 image, &indexed);
    *path = indexed ? FL_PATH_JPEG_INDEXED : store ? FL_PATH_JPEG_FIRST_VISIT : FL_PATH_JPEG;
    return status;
}

static FlStatus read_jpeg(void *state, const FlReadRequest *request, FlArena *arena, FlImage *image,
                          FlDecodePath *path)
{
    Jpeg *jpeg = state;
    size_t mark = fl_arena_mark(arena);
    FlStatus status = read_by_seeking(jpeg, request, arena, image, path);
    if (status != FL_DECLINED)
        return status;
    fl_arena_rewind(arena, mark);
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
    fl_jpeg_seeker_free(jpeg->seeker);
    fl_libjpeg_free(jpeg->library);
}

const FlCodec fl_jpeg_codec = {sizeof(Jpeg), probe_jpeg, read_jpeg, release_jpeg, NULL};
