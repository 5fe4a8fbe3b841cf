/* Runs the jobs whose instructions are counted, each between two calls that plugin.c looks for.
 *
 *   jobs FOLDER COUNT      takes COUNT of the folder's JPEG files, at even distances
 *
 * Prints "job IMAGES NAME" after each job. */
#include "../../tests/c/support/check.h"
#include "../../tests/c/support/jpeg_check.h"
#include "base/numeric.h"
#include "engine/sample.h"
#include "ops/kernels/resize.h"

enum { MAX_FILES = 2000, SIDE = 224, DIVIDED_BY_255 = 1 };

static FlBytes files[MAX_FILES];
static FlRect crops[MAX_FILES];
static int file_count;
static FlRecipe recipe = {.decode.max_pixels = INT64_MAX};
static FlBatch *batch;
static FlDecoder *decoder;
static FlArena arena;

/* Their bodies differ so that the compiler keeps both. */
static volatile bool is_counting;

__attribute__((noinline)) void start_counting(void)
{
    is_counting = true;
}

__attribute__((noinline)) void stop_counting(void)
{
    is_counting = false;
}

static void add_file(const char *path, FlBytes file, void *context)
{
    (void)path, (void)context;
    if (file_count < MAX_FILES)
        files[file_count++] = file;
}

static FlNode node(const char *name, FlNode arguments)
{
    arguments.op = fl_op_find(name);
    CHECK(arguments.op);
    arguments.reference = (FlReference){.version = 1};
    return arguments;
}

/* RandomResizedCrop(224), RandomHorizontalFlip(), ToTensor() and Normalize(), on a PIL image. */
static void make_train_recipe(void)
{
    static FlNode steps[4];
    steps[0] = node("random_resized_crop",
                    (FlNode){.arg = {SIDE, SIDE, FL_RESIZE_PILLOW, FL_FILTER_BILINEAR, true, 0.08,
                                     1, 3.0 / 4, 4.0 / 3}});
    steps[1] = node("random_flip", (FlNode){.arg = {0.5}});
    steps[2] = node("to_float", (FlNode){.arg = {FL_FLOAT32, DIVIDED_BY_255}});
    steps[3] = node("normalize", (FlNode){.arg = {0.485, 0.456, 0.406, 0.229, 0.224, 0.225}});
    recipe.program = node("compose", (FlNode){.children = steps, .child_count = FL_COUNT(steps)});
    fl_program_number(&recipe.program);
}

static FlRandom random_for(int i)
{
    return (FlRandom){.key = fl_hash(&i, sizeof i, 0).low};
}

/* Returns the part of a file that the recipe decodes. */
static FlRect crop_of(int i)
{
    FlImageInfo info;
    FlTrace trace;
    CHECK_EQUAL(fl_decoder_probe(decoder, files[i].data, files[i].size, &recipe.decode, &info),
                FL_OK);
    FlSampleShape shape = {
        .canvas = {.width = info.width, .height = info.height, .channels = 3, .dtype = FL_UINT8}};
    CHECK_EQUAL(fl_program_draw(&recipe.program, &shape, random_for(i), &arena, &trace), FL_OK);
    fl_trace_map_regions(&trace);
    return trace.image_source->needed;
}

static void run_sample(int i)
{
    FlField image = {.kind = FL_FIELD_BYTES, .bytes = {files[i].data, files[i].size, false}};
    batch->samples[0].record = (FlRecord){&recipe, random_for(i), .image = image};
    FlStopwatch watch = fl_stopwatch_start();
    CHECK_EQUAL(fl_sample_run(batch, 0, &watch), FL_SAMPLE_DONE);
}

static void decode_crop(int i)
{
    FlImageInfo info;
    FlImage image;
    FlDecodePath path;
    CHECK_EQUAL(fl_decoder_probe(decoder, files[i].data, files[i].size, &recipe.decode, &info),
                FL_OK);
    CHECK_EQUAL(fl_decoder_read(decoder, crops[i], 1, &arena, &image, &path), FL_OK);
}

static void decode_crop_with_libjpeg(int i)
{
    CHECK(reference_decode(files[i], 1, &crops[i], &arena, &(JpegPixels){0}));
}

static void count(const char *name, FlCpuLevel level, void (*job)(int))
{
    fl_cpu_cap(level);
    start_counting();
    for (int i = 0; i < file_count; i++) {
        fl_arena_reset(&arena);
        job(i);
    }
    stop_counting();
    printf("job %d %s, %s\n", file_count, name, fl_cpu_name(level));
    fflush(stdout);
}

static void forget_indexes(void)
{
    if (recipe.decode.jpeg_index)
        fl_store_release(recipe.decode.jpeg_index);
    recipe.decode.jpeg_index = new_memory_store();
}

int main(int argc, char **argv)
{
    static FlArena file_memory;
    static _Alignas(FL_CACHE_LINE) float output[3 * SIDE * SIDE];
    int wanted = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (wanted < 1 || !visit_jpeg_files(argv[1], &file_memory, add_file, NULL))
        FAIL("usage: %s FOLDER COUNT, where the folder holds JPEG files", argv[0]);
    wanted = fl_min(wanted, file_count);
    for (int i = 0; i < wanted; i++)
        files[i] = files[i * file_count / wanted];
    file_count = wanted;

    make_train_recipe();
    decoder = fl_decoder_new();
    batch = fl_batch_new(fl_pool_new(), 1, 1);
    CHECK(decoder && batch);
    batch->outputs[0] =
        (FlOutput){.dtype = FL_FLOAT32, .expected = {3, SIDE, SIDE}, .dense = (uint8_t *)output};
    for (int i = 0; i < file_count; i++)
        crops[i] = crop_of(i);

    for (FlCpuLevel level = FL_CPU_C; level <= fl_cpu_supported(); level++) {
        forget_indexes();
        count("first visit", level, decode_crop);
        count("warm decode", level, decode_crop);
        count("warm sample", level, run_sample);
    }
    count("libjpeg-turbo", fl_cpu_supported(), decode_crop_with_libjpeg);
    return 0;
}
