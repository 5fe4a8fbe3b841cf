#include "codec/libjpeg.h"

#include <setjmp.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "base/planar.h"
#include "codec/jpeg_markers.h"
#include "codec/libjpeg_memory.h"

#include <jerror.h>

enum {
    MAX_SCANS = 100, /* Encoders write about ten, and each costs a pass over all coefficients. */
    /* Chroma is interpolated from its neighbours, except at the sides of a crop. This also keeps
     * a crop from becoming so narrow that the library would choose another upsampler. */
    CROP_MARGIN = 4,
    STRIP_ROWS = 4, /* One call gives at most this many. */
};

struct FlLibjpeg {
    struct jpeg_decompress_struct info;
    /* This is `info` as it was created. Each image starts from a copy, because the library would
     * keep the previous one's tables, and pointers to its modules. */
    struct jpeg_decompress_struct pristine;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    FlLibjpegMemory memory;
    jmp_buf escape;
};

static _Noreturn void give_up(j_common_ptr info)
{
    longjmp(((FlLibjpeg *)info)->escape, 1);
}

/* What the library makes of damaged data depends on its version, and Pillow has its own copy. */
static void on_message(j_common_ptr info, int level)
{
    int code = info->err->msg_code;
    bool harmless =
        code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless)
        give_up(info);
}

static void on_progress(j_common_ptr info)
{
    if (((j_decompress_ptr)info)->input_scan_number > MAX_SCANS)
        give_up(info);
}

static void ignore_source_event(j_decompress_ptr info)
{
    (void)info;
}

static boolean on_end_of_file(j_decompress_ptr info)
{
    give_up((j_common_ptr)info);
}

static void skip_input(j_decompress_ptr info, long count)
{
    if (count <= 0)
        return;
    if ((size_t)count > info->src->bytes_in_buffer)
        give_up((j_common_ptr)info);
    info->src->next_input_byte += count;
    info->src->bytes_in_buffer -= count;
}

static FlBytes unread_input(const struct jpeg_decompress_struct *info)
{
    return (FlBytes){info->src->next_input_byte, info->src->bytes_in_buffer};
}

static bool create(FlLibjpeg *jpeg)
{
    if (setjmp(jpeg->escape)) {
        jpeg_destroy_decompress(&jpeg->info);
        return false;
    }
    jpeg_create_decompress(&jpeg->info);
    return true;
}

FlLibjpeg *fl_libjpeg_new(void)
{
    FlLibjpeg *jpeg = calloc(1, sizeof *jpeg);
    if (!jpeg)
        return NULL;
    jpeg->info.err = jpeg_std_error(&jpeg->errors);
    jpeg->errors.error_exit = give_up;
    jpeg->errors.emit_message = on_message;
    if (!create(jpeg)) {
        free(jpeg);
        return NULL;
    }
    jpeg->source = (struct jpeg_source_mgr){.init_source = ignore_source_event,
                                            .fill_input_buffer = on_end_of_file,
                                            .skip_input_data = skip_input,
                                            .resync_to_restart = jpeg_resync_to_restart,
                                            .term_source = ignore_source_event};
    jpeg->progress.progress_monitor = on_progress;
    jpeg->info.src = &jpeg->source;
    jpeg->info.progress = &jpeg->progress;
    jpeg->pristine = jpeg->info;
    return jpeg;
}

void fl_libjpeg_free(FlLibjpeg *jpeg)
{
    if (jpeg)
        jpeg_destroy_decompress(&jpeg->pristine);
    free(jpeg);
}

/* The library smooths over missing bits of a progressive file, differently in each version. */
static bool has_every_bit(const struct jpeg_decompress_struct *info)
{
    for (int c = 0; c < info->num_components; c++)
        for (int k = 0; k < DCTSIZE2; k++)
            if (info->coef_bits[c][k] != 0)
                return false;
    return true;
}

/* Narrows the output to about the region's columns, and returns the first that it keeps. */
static int crop_columns(j_decompress_ptr info, const FlReadRequest *request)
{
    /* Before 3.0 the library miscounts the chroma of such a crop. */
    if (request->shrink > 1 && fl_max(info->max_h_samp_factor, info->max_v_samp_factor) > 2)
        return 0;
    FlRect region = request->region;
    int margin = info->max_h_samp_factor > 1 ? CROP_MARGIN : 0;
    JDIMENSION left = fl_max(region.x - margin, 0);
    JDIMENSION width = fl_min(region.x + region.width + margin, (int)info->output_width) - left;
    jpeg_crop_scanline(info, &left, &width);
    return (int)left;
}

/* Pillow takes every CMYK file to be inverted, as Adobe writes them, and applies no profile. */
static void convert_cmyk(uint8_t *pixels, int width)
{
    for (int x = 0; x < width; x++, pixels += 4) {
        unsigned white = pixels[3];
        for (int c = 0; c < 3; c++) {
            unsigned ink = (255 - pixels[c]) * white + 128;
            pixels[c] = white - ((ink + (ink >> 8)) >> 8);
        }
    }
}

static void read_rows(j_decompress_ptr info, int first_column, const FlImage *image)
{
    int pixel_size = info->output_components;
    JSAMPARRAY strip = info->mem->alloc_sarray((j_common_ptr)info, JPOOL_IMAGE,
                                               info->output_width * pixel_size, STRIP_ROWS);
    for (int y = 0; y < image->height;) {
        int rows = (int)jpeg_read_scanlines(info, strip, fl_min(STRIP_ROWS, image->height - y));
        for (int i = 0; i < rows; i++, y++) {
            uint8_t *pixels = strip[i] + first_column * pixel_size;
            if (info->out_color_space == JCS_CMYK)
                convert_cmyk(pixels, image->width);
            if (pixel_size == 1)
                memcpy(fl_image_row(image, 0, y), pixels, image->width);
            else
                fl_split_row(image, y, pixels, pixel_size);
        }
    }
}

/* Leaves through give_up when the library fails. */
static FlStatus decode(FlLibjpeg *jpeg, const FlReadRequest *request, FlArena *arena,
                       FlImage *image)
{
    j_decompress_ptr info = &jpeg->info;
    FlRect region = request->region;
    jpeg_read_header(info, TRUE);
    /* A file with several scans has been read to its end already. A single scan is not decoded
     * below the region, so its rest is checked here. */
    if (!jpeg_has_multiple_scans(info) && !fl_jpeg_scan_is_whole(unread_input(info)))
        return FL_DECLINED;
    int channels = info->num_components == 1 ? 1 : 3;
    if (!fl_image_alloc(image, arena, region.width, region.height, channels, 1))
        return FL_NO_MEMORY;

    size_t mark = fl_arena_mark(arena);
    if (info->out_color_space == JCS_RGB)
        info->out_color_space = JCS_EXT_RGBX; /* This is the library's fastest. */
    info->scale_denom = request->shrink;
    jpeg_start_decompress(info);
    if (info->progressive_mode && !has_every_bit(info))
        return FL_DECLINED;
    int left = crop_columns(info, request);
    jpeg_skip_scanlines(info, region.y);
    read_rows(info, region.x - left, image);
    fl_arena_rewind(arena, mark);
    return FL_OK;
}

FlStatus fl_libjpeg_read(FlLibjpeg *jpeg, const FlReadRequest *request, FlArena *arena,
                         FlImage *image)
{
    jpeg->memory = fl_libjpeg_memory(arena);
    jpeg->info = jpeg->pristine;
    jpeg->info.mem = &jpeg->memory.methods;
    jpeg->source.next_input_byte = request->file.data;
    jpeg->source.bytes_in_buffer = request->file.size;
    if (setjmp(jpeg->escape))
        return jpeg->errors.msg_code == JERR_OUT_OF_MEMORY ? FL_NO_MEMORY : FL_DECLINED;
    return decode(jpeg, request, arena, image);
}
