#include "support/jpeg_check.h"

#include "base/numeric.h"
#include "codec/jpeg/lanes.h"
#include "codec/jpeg/progressive/checkpoints.h"
#include "codec/jpeg/progressive/read.h"
#include "support/check.h"
#include "support/sample_files.h"

static const struct {
    const char *name;
    FlCpuLevel level;
    FlJpegLaneKind lanes;
} variants[] = {
    {"c", FL_CPU_C, FL_JPEG_LANES_FASTEST},
#if FL_X86
    {"avx2-portable", FL_CPU_AVX2, FL_JPEG_LANES_PORTABLE},
    {"avx2-vector", FL_CPU_AVX2, FL_JPEG_LANES_VECTOR},
    {"avx2", FL_CPU_AVX2, FL_JPEG_LANES_FASTEST},
    {"avx512-portable", FL_CPU_AVX512, FL_JPEG_LANES_PORTABLE},
    {"avx512-vector", FL_CPU_AVX512, FL_JPEG_LANES_VECTOR},
    {"avx512", FL_CPU_AVX512, FL_JPEG_LANES_FASTEST},
#elif FL_ARM
    {"neon", FL_CPU_NEON, FL_JPEG_LANES_FASTEST},
#endif
};

int jpeg_variant_count(void)
{
    int count = 0;
    for (size_t i = 0; i < FL_COUNT(variants); i++)
        count += variants[i].level <= fl_cpu_supported();
    return count;
}

bool suits_progressive(int variant)
{
    return variants[variant].lanes == FL_JPEG_LANES_FASTEST;
}

const char *use_jpeg_variant(int variant)
{
    fl_cpu_cap(variants[variant].level);
    fl_jpeg_force_lanes(variants[variant].lanes);
    return variants[variant].name;
}

FlStore *new_memory_store(void)
{
    FlStore *store = fl_store_open(&(FlStoreOptions){.memory_bytes = 256 << 20});
    CHECK(store);
    return store;
}

FlBytes splice_bytes(FlBytes file, size_t at, size_t removed, FlBytes inserted, FlArena *arena)
{
    size_t size = file.size - removed + inserted.size;
    uint8_t *data = fl_arena_alloc(arena, size);
    CHECK(data);
    memcpy(data, file.data, at);
    memcpy(data + at, inserted.data, inserted.size);
    memcpy(data + at + inserted.size, file.data + at + removed, file.size - at - removed);
    return (FlBytes){data, size};
}

typedef struct Subject {
    FlBytes file;
    int width, height;
    FlJpegSeeker *seeker;
    Random *random;
    FlArena *arena;
    JpegPixels expected[4]; /* by halvings, made at first use */
    const char *variant;
    bool reads_whole;
    FlBytes *memo;
} Subject;

/* Often touches an edge, or is tiny. */
static void random_span(Random *random, int side, int *start, int *length)
{
    *start = random_one_in(random, 3) ? 0 : random_int(random, 0, side - 1);
    *length = random_one_in(random, 3) ? side - *start : random_size(random, side - *start);
}

static void compare(Subject *subject, const FlImage *image, FlRect region, int halvings)
{
    JpegPixels *expected = &subject->expected[halvings];
    if (!expected->values &&
        !reference_decode(subject->file, 1 << halvings, NULL, subject->arena, expected))
        FAIL("accepted a file of which libjpeg-turbo complains");
    CHECK_EQUAL(image->channels, expected->channels);
    CHECK(image->width == region.width && image->height == region.height);
    for (int c = 0; c < image->channels; c++) {
        for (int y = 0; y < region.height; y++) {
            const uint8_t *row = fl_image_row(image, c, y);
            const uint8_t *wanted =
                expected->values + c +
                ((size_t)(region.y + y) * expected->width + region.x) * image->channels;
            for (int x = 0; x < region.width; x++, wanted += image->channels) {
                if (row[x] != *wanted)
                    FAIL("%s, %dx%d by %d, region %dx%d at %d,%d: channel %d at %d,%d is %d, "
                         "expected %d",
                         subject->variant, subject->width, subject->height, 1 << halvings,
                         region.width, region.height, region.x, region.y, c, x, y, row[x], *wanted);
            }
        }
    }
}

typedef enum IndexState { MISSING, INTACT, DAMAGED } IndexState;

static bool read_region(Subject *subject, FlStore *store, IndexState state)
{
    Random *random = subject->random;
    int halvings = subject->reads_whole || random_one_in(random, 2) ? 0 : random_int(random, 1, 3);
    int shrink = 1 << halvings;
    int width, height;
    CHECK_EQUAL(fl_jpeg_seeker_probe(subject->seeker, subject->file.data, subject->file.size,
                                     &width, &height),
                FL_OK);
    fl_jpeg_seeker_use_memo(subject->seeker, subject->memo);
    FlRect region;
    random_span(random, (width + shrink - 1) / shrink, &region.x, &region.width);
    random_span(random, (height + shrink - 1) / shrink, &region.y, &region.height);
    if (subject->reads_whole)
        region = (FlRect){0, 0, width, height};

    static FlArena scratch;
    fl_arena_reset(&scratch);
    FlImage image;
    bool indexed;
    FlStatus status =
        fl_jpeg_seeker_read(subject->seeker, store, region, shrink, &scratch, &image, &indexed);
    CHECK(status == FL_OK || status == FL_DECLINED);
    if (status == FL_OK && state != DAMAGED) {
        CHECK_EQUAL(indexed, state == INTACT);
        compare(subject, &image, region, halvings);
    }
    return status == FL_OK;
}

size_t jpeg_index_size(FlBytes file, FlArena *arena, FlHash *key)
{
    FlJpegProgressive jpeg;
    if (!fl_jpeg_probe_progressive(&jpeg, file)) {
        CHECK(fl_jpeg_parse_header(&jpeg.header, file.data, file.size));
        *key = fl_jpeg_index_key(file.data, file.size);
        return fl_jpeg_index_shape(&jpeg.header).size;
    }
    *key = fl_jpeg_progressive_key(file.data, file.size);
    FlJpegScript script;
    FlJpegGrid grid;
    if (fl_jpeg_read_script(&script, &jpeg.header, jpeg.defined, arena) != FL_OK)
        return 1;
    fl_jpeg_grid_init(&grid, &jpeg.header, &script);
    return grid.size;
}

/* An irregular file gets an index too, as if the store had mixed up its keys. */
static void read_with_damaged_index(Subject *subject, FlStore *intact, bool accepted)
{
    Random *random = subject->random;
    FlHash key;
    size_t size = jpeg_index_size(subject->file, subject->arena, &key), stored_size;
    const uint8_t *stored = fl_store_get(intact, key, subject->arena, &stored_size);
    CHECK(stored && stored[0] == accepted && stored_size == (accepted ? size : 1));

    uint8_t *value = fl_arena_alloc(subject->arena, size);
    CHECK(value);
    random_fill(random, value, size);
    if (accepted && !random_one_in(random, 4)) {
        memcpy(value, stored, size);
        for (int flips = random_size(random, (int)size); flips > 0; flips--)
            value[random_int(random, 0, (int)size - 1)] ^= 1 << random_int(random, 0, 7);
    }
    value[0] = FL_JPEG_REGULAR;
    FlStore *store = new_memory_store();
    fl_store_put(store, key, value, size);
    read_region(subject, store, DAMAGED);
    fl_store_release(store);
}

/* Reads twice: first to get a memo, and then from that alone. */
static bool read_without_store(Subject *subject)
{
    FlBytes memo = {0};
    subject->memo = &memo;
    bool accepted = read_region(subject, NULL, MISSING);
    if (accepted) {
        memo.data = copy_with_slack(memo, subject->arena);
        CHECK(read_region(subject, NULL, INTACT));
    }
    subject->memo = NULL;
    return accepted;
}

static bool check_variant(Subject *subject, int regions)
{
    FlStore *store = new_memory_store();
    bool accepted = read_region(subject, store, MISSING);
    CHECK_EQUAL(read_without_store(subject), accepted);
    for (int i = 1; i < regions; i++)
        CHECK_EQUAL(read_region(subject, store, INTACT), accepted);
    read_with_damaged_index(subject, store, accepted);
    fl_store_release(store);
    return accepted;
}

/* Irregular values count only in the region, so the verdict is that on the whole image. */
static bool check_progressive_variant(Subject *subject, int regions)
{
    subject->reads_whole = true;
    bool accepted = read_region(subject, NULL, MISSING);
    subject->reads_whole = false;
    FlStore *store = new_memory_store();
    bool has_index = read_region(subject, store, MISSING);
    CHECK(has_index || !accepted);
    for (int i = 1; i < regions; i++)
        CHECK(read_region(subject, store, INTACT) ? has_index : !accepted);
    read_with_damaged_index(subject, store, has_index);
    fl_store_release(store);
    return accepted;
}

bool check_jpeg(FlBytes file, Random *random, int regions)
{
    static FlArena arena;
    static FlJpegSeeker *seeker;
    seeker = seeker ? seeker : fl_jpeg_seeker_new();
    CHECK(seeker);
    fl_arena_reset(&arena);
    Subject subject = {.file = {copy_with_slack(file, &arena), file.size},
                       .seeker = seeker,
                       .random = random,
                       .arena = &arena};
    if (fl_jpeg_seeker_probe(seeker, subject.file.data, file.size, &subject.width,
                             &subject.height) != FL_OK)
        return false;
    bool is_progressive = fl_jpeg_probe_progressive(&(FlJpegProgressive){0}, subject.file);
    int accepted = 0, count = 0;
    for (int variant = 0; variant < jpeg_variant_count(); variant++) {
        if (is_progressive && !suits_progressive(variant))
            continue;
        subject.variant = use_jpeg_variant(variant);
        accepted += (is_progressive ? check_progressive_variant : check_variant)(&subject, regions);
        count++;
    }
    CHECK(accepted == 0 || accepted == count);
    return accepted;
}
