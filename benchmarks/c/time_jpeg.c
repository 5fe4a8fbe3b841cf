/* Times the seeking JPEG decoder, whole and by stage, beside libjpeg-turbo.
 *
 *   time_jpeg FOLDER [train|eval] [SHRINK] [VARIANT]
 *
 * Prints microseconds an image: the mean over the files of each one's best pass. A pass takes all
 * files in turn, so no file is still in the nearest caches or the branch predictor.
 *
 * WARM, FIRST, NONE and FULL are whole decodes: from an index, on a first visit, without a store,
 * and with one that is full and never hit.
 *
 * For a progressive file, "unstuff" includes the tables of its scans, and "entropy" the check on
 * its values. */
#include <math.h>

#include "../../tests/c/support/check.h"
#include "../../tests/c/support/jpeg_check.h"
#include "base/clock.h"
#include "base/numeric.h"
#include "codec/jpeg/progressive/read.h"
#include "codec/jpeg/progressive/sweep.h"
#include "codec/jpeg/render.h"
#include "codec/jpeg/scan.h"
#include "codec/jpeg/strips.h"

enum { MAX_FILES = 2000, MAX_VARIANTS = 8, PASSES = 5 };

typedef enum Stage {
    HEADER,
    HASH,
    LOOK_UP,
    UNSTUFF,
    ENTROPY,
    PIXELS,
    WARM,
    FIRST_VISIT,
    NO_INDEX,
    FULL_INDEX,
    STAGES
} Stage;
static const char *const stage_names[STAGES] = {"header", "hash", "look-up", "unstuff", "entropy",
                                                "pixels", "WARM", "FIRST",   "NONE",    "FULL"};

typedef struct Job {
    FlBytes file;
    bool is_progressive;
    FlRect region;
    int64_t best[MAX_VARIANTS][STAGES], best_whole, best_cropped; /* 0 until measured */
} Job;

static Job jobs[MAX_FILES];
static int job_count, shrink = 1;
static bool train = true, has_baseline;
static size_t file_bytes, index_bytes;
static Random random_state = {1};
static FlJpegSeeker *seeker;
static FlArena arena;

/* RandomResizedCrop's, or the part that Resize(256) and CenterCrop(224) keep. */
static FlRect choose_region(int width, int height)
{
    for (int attempt = 0; train && attempt < 10; attempt++) {
        double area = random_real(&random_state, 0.08, 1) * width * height;
        double ratio = exp(random_real(&random_state, log(0.75), -log(0.75)));
        FlRect region = {.width = (int)lround(sqrt(area * ratio)),
                         .height = (int)lround(sqrt(area / ratio))};
        if (fl_rect_is_empty(region) || region.width > width || region.height > height)
            continue;
        region.x = random_int(&random_state, 0, width - region.width);
        region.y = random_int(&random_state, 0, height - region.height);
        return region;
    }
    int side = fl_max(fl_min(width, height) * 7 / 8, 1);
    return (FlRect){(width - side) / 2, (height - side) / 2, side, side};
}

static bool decode(const Job *job, FlStore *store)
{
    int width, height;
    FlImage image;
    bool indexed;
    if (!fl_store_wants(store, job->file.data, job->file.size))
        store = NULL;
    return fl_jpeg_seeker_probe(seeker, job->file.data, job->file.size, &width, &height) == FL_OK &&
           fl_jpeg_seeker_read(seeker, store, job->region, shrink, &arena, &image, &indexed) ==
               FL_OK;
}

static void add_job(const char *path, FlBytes file, void *store)
{
    FlJpegHeader header;
    FlJpegDefinitions defined;
    if (job_count == MAX_FILES)
        return;
    Job *job = &jobs[job_count];
    job->file = file;
    bool plain = fl_jpeg_parse_frame(&header, &defined, file.data, file.size);
    if (plain)
        job->region = choose_region((header.width + shrink - 1) / shrink,
                                    (header.height + shrink - 1) / shrink);
    fl_arena_reset(&arena);
    if (!plain || !decode(job, store)) {
        printf("declined %s\n", path);
        return;
    }
    job_count++;
    job->is_progressive = defined.is_progressive;
    has_baseline |= !defined.is_progressive;
    file_bytes += file.size;
    index_bytes += jpeg_index_size(file, &arena, &(FlHash){0});
}

/* Cheap enough to call for every row, unlike the thread's own clock. */
static int64_t lap(void)
{
    static int64_t last;
    int64_t now = fl_now_ns(), elapsed = now - last;
    last = now;
    return elapsed;
}

static int64_t thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * FL_NS_PER_SECOND + now.tv_nsec;
}

/* In the loader, a file has just been read when it is decoded. */
static void prepare(const Job *job)
{
    fl_arena_reset(&arena);
    fl_hash(job->file.data, job->file.size, 0);
}

static void keep_best(int64_t *best, int64_t time)
{
    if (!*best || time < *best)
        *best = time;
}

/* The steps of a warm fl_jpeg_seeker_read. */
static void time_stages(const Job *job, FlStore *store, int64_t *best)
{
    static FlJpegTables tables;
    FlJpegHeader header;
    FlJpegRenderer renderer;
    FlJpegStream stream;
    FlJpegStrips strips;
    FlImage image;
    int64_t times[WARM] = {0};
    prepare(job);
    lap();
    CHECK(fl_jpeg_parse_header(&header, job->file.data, job->file.size) &&
          fl_jpeg_tables_init(&tables, &header));
    CHECK(fl_image_alloc(&image, &arena, job->region.width, job->region.height, header.components,
                         1));
    CHECK(fl_jpeg_renderer_init(&renderer, &header, job->region, shrink, &image, &arena));
    times[HEADER] = lap();
    FlHash key = fl_jpeg_index_key(job->file.data, job->file.size);
    times[HASH] = lap();
    FlJpegIndex index = fl_jpeg_index_shape(&header);
    index.value = fl_store_get(store, key, &arena, &index.size);
    CHECK(index.value);
    times[LOOK_UP] = lap();
    FlRect mcus = renderer.mcus;
    CHECK_EQUAL(
        fl_jpeg_stream_init(&stream, &header, fl_jpeg_bits_needed(&header, &index, mcus), &arena),
        FL_OK);
    times[UNSTUFF] = lap();
    CHECK_EQUAL(fl_jpeg_strips_init(&strips, &header, &tables, &stream, &index, mcus, &arena),
                FL_OK);
    for (int row = mcus.y; row < mcus.y + mcus.height; row++) {
        const int16_t *blocks = fl_jpeg_strips_row(&strips, row, &arena);
        CHECK(blocks);
        times[ENTROPY] += lap();
        fl_jpeg_render_row(&renderer, row, blocks);
        times[PIXELS] += lap();
    }
    for (int stage = 0; stage < WARM; stage++)
        keep_best(&best[stage], times[stage]);
}

static void time_progressive_stages(const Job *job, FlStore *store, int64_t *best)
{
    FlJpegProgressive jpeg;
    FlJpegScript script;
    FlJpegGrid grid;
    FlJpegRenderer renderer;
    FlJpegSweep sweep = {.header = &jpeg.header, .grid = &grid};
    FlImage image;
    int64_t times[WARM] = {0};
    prepare(job);
    lap();
    CHECK(fl_jpeg_probe_progressive(&jpeg, job->file));
    CHECK(fl_image_alloc(&image, &arena, job->region.width, job->region.height,
                         jpeg.header.components, 1));
    times[HEADER] = lap();
    FlHash key = fl_jpeg_progressive_key(job->file.data, job->file.size);
    times[HASH] = lap();
    sweep.index = fl_store_get(store, key, &arena, &(size_t){0});
    CHECK(sweep.index);
    times[LOOK_UP] = lap();
    CHECK_EQUAL(fl_jpeg_read_script(&script, &jpeg.header, jpeg.defined, &arena), FL_OK);
    times[UNSTUFF] = lap();
    fl_jpeg_grid_init(&grid, &jpeg.header, &script);
    CHECK(fl_jpeg_renderer_init(&renderer, &jpeg.header, job->region, shrink, &image, &arena) &&
          fl_jpeg_sweep_init(&sweep, &renderer, &arena));
    times[HEADER] += lap();
    for (int row = renderer.mcus.y; row < renderer.mcus.y + renderer.mcus.height; row++) {
        const int16_t *blocks = fl_jpeg_sweep_row(&sweep, row);
        CHECK(blocks);
        times[ENTROPY] += lap();
        fl_jpeg_render_row(&renderer, row, blocks);
        times[PIXELS] += lap();
    }
    for (int stage = 0; stage < WARM; stage++)
        keep_best(&best[stage], times[stage]);
}

static void time_decodes(int variant, FlStore *store, Stage stage)
{
    for (Job *job = jobs; job < jobs + job_count; job++) {
        prepare(job);
        int64_t start = thread_ns();
        CHECK(decode(job, store));
        keep_best(&job->best[variant][stage], thread_ns() - start);
    }
}

/* As after a long stream. */
static FlStore *new_full_store(void)
{
    FlStore *store = fl_store_open(&(FlStoreOptions){.follows_demand = true});
    CHECK(store);
    for (int i = 0; i < 5000; i++) {
        FlHash key = fl_hash(&i, sizeof i, 0);
        CHECK(!fl_store_get(store, key, &arena, &(size_t){0}));
        fl_store_put(store, key, &i, sizeof i);
    }
    return store;
}

static void time_variant(int variant, FlStore *warm)
{
    FlStore *empty = new_memory_store();
    time_decodes(variant, empty, FIRST_VISIT);
    fl_store_release(empty);
    time_decodes(variant, NULL, NO_INDEX);
    FlStore *full = new_full_store();
    time_decodes(variant, full, FULL_INDEX);
    fl_store_release(full);
    time_decodes(variant, warm, WARM);
    for (Job *job = jobs; job < jobs + job_count; job++)
        (job->is_progressive ? time_progressive_stages : time_stages)(job, warm,
                                                                      job->best[variant]);
}

static void time_libjpeg(bool cropped)
{
    for (Job *job = jobs; job < jobs + job_count; job++) {
        JpegPixels pixels;
        prepare(job);
        int64_t start = thread_ns();
        CHECK(reference_decode(job->file, shrink, cropped ? &job->region : NULL, &arena, &pixels));
        keep_best(cropped ? &job->best_cropped : &job->best_whole, thread_ns() - start);
    }
}

/* Of a field of the first job, over all jobs. */
static double mean_microseconds(const int64_t *field)
{
    double sum = 0;
    for (int i = 0; i < job_count; i++)
        sum += (double)*(const int64_t *)((const char *)field + i * sizeof(Job));
    return sum / job_count / 1000;
}

static void report(void)
{
    printf("%d files of %zu bytes, index values %.2f%%\n%-16s", job_count, file_bytes / job_count,
           100.0 * (double)index_bytes / (double)file_bytes, "");
    for (int stage = 0; stage < STAGES; stage++)
        printf("%9s", stage_names[stage]);
    for (int variant = 0; variant < jpeg_variant_count(); variant++) {
        if (!jobs->best[variant][WARM])
            continue;
        printf("\n%-16s", use_jpeg_variant(variant));
        for (int stage = 0; stage < STAGES; stage++)
            printf("%9.1f", mean_microseconds(&jobs->best[variant][stage]));
    }
    printf("\n");
    if (jobs->best_whole)
        printf("libjpeg-turbo: whole %.1f, cropped %.1f\n", mean_microseconds(&jobs->best_whole),
               mean_microseconds(&jobs->best_cropped));
}

int main(int argc, char **argv)
{
    train = argc < 3 || strcmp(argv[2], "train") == 0;
    shrink = argc < 4 ? 1 : (int)strtol(argv[3], NULL, 10);
    const char *only = argc < 5 ? NULL : argv[4];
    if (argc < 2 || argc > 5 || (!train && strcmp(argv[2], "eval") != 0) || shrink < 1 ||
        8 % shrink)
        FAIL("usage: %s FOLDER [train|eval] [1|2|4|8] [VARIANT]", argv[0]);
    static FlArena files;
    FlStore *warm = new_memory_store();
    seeker = fl_jpeg_seeker_new();
    CHECK(seeker);
    visit_jpeg_files(argv[1], &files, add_job, warm);
    if (!job_count)
        FAIL("%s has no JPEG that the seeking decoder accepts", argv[1]);
    for (int pass = 0; pass < PASSES; pass++) {
        for (int variant = 0; variant < jpeg_variant_count(); variant++) {
            const char *name = use_jpeg_variant(variant);
            if (only ? strcmp(only, name) == 0 : has_baseline || suits_progressive(variant))
                time_variant(variant, warm);
        }
        if (!only) {
            time_libjpeg(false);
            time_libjpeg(true);
        }
    }
    report();
    return 0;
}
