#include "jpeg_seek/fixture.h"

Random random_state = {1};
FlArena arena;

JpegRecipe plain(JpegScript script)
{
    return (JpegRecipe){.width = 70,
                        .height = 50,
                        .components = 3,
                        .luma_columns = 2,
                        .luma_rows = 2,
                        .quality = 90,
                        .content = JPEG_TEXTURED,
                        .script = script};
}

FlBytes make(JpegRecipe recipe)
{
    fl_arena_reset(&arena);
    return make_jpeg(&recipe, &random_state, &arena);
}

size_t find(FlBytes file, int marker, int skipped)
{
    const uint8_t *found = file.data;
    for (; skipped >= 0; skipped--) {
        found = memmem(found + 1, file.data + file.size - found - 1, (uint8_t[]){0xff, marker}, 2);
        CHECK(found);
    }
    return found - file.data;
}

FlBytes splice_in(FlBytes file, size_t at, size_t removed, FlBytes inserted)
{
    return splice_bytes(file, at, removed, inserted, &arena);
}

FlBytes with_byte(FlBytes file, size_t at, uint8_t value)
{
    return splice_in(file, at, 1, (FlBytes){&value, 1});
}

FlBytes without_jfif(FlBytes file)
{
    return splice_in(file, find(file, APP0, 0), 18, BYTES(""));
}

FlStatus read_corner(FlBytes file, FlStore *store, bool *indexed)
{
    FlJpegSeeker *seeker = fl_jpeg_seeker_new();
    const uint8_t *data = copy_with_slack(file, &arena);
    int width, height;
    FlImage image;
    CHECK(seeker);
    FlStatus status = fl_jpeg_seeker_probe(seeker, data, file.size, &width, &height);
    if (status == FL_OK)
        status =
            fl_jpeg_seeker_read(seeker, store, (FlRect){0, 0, 1, 1}, 1, &arena, &image, indexed);
    fl_jpeg_seeker_free(seeker);
    return status;
}

bool accepts(FlBytes file)
{
    return check_jpeg(file, &random_state, 4);
}

bool declines(FlBytes file)
{
    return !accepts(file) && read_corner(file, NULL, &(bool){0}) == FL_DECLINED;
}
