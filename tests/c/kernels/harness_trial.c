/* Runs a family's body, gives it guarded memory, and compares its outputs between levels. */
#include <stdarg.h>
#include <string.h>

#include "base/numeric.h"
#include "kernels/harness.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum { GUARD = 256, GUARD_BYTE = 0xa5, RUBBISH_SIZE = 1 << 18 };

typedef struct Buffer {
    struct Buffer *next;
    size_t offset, size; /* of the usable part; the rest of `bytes` is guard */
    _Alignas(64) uint8_t bytes[];
} Buffer;

typedef struct Outputs {
    uint8_t *bytes;
    size_t size, capacity;
} Outputs;

typedef struct Run {
    Trial trial; /* first, so that a Trial is a Run */
    bool timing;
    int rubbish; /* a byte that differs between levels */
    Buffer *buffers;
    Outputs *outputs;
    char description[256];
} Run;

void *trial_buffer(Trial *trial, size_t size, size_t alignment)
{
    Run *run = (Run *)trial;
    size_t offset = GUARD;
    if (!run->timing && !random_one_in(&trial->random, 3))
        offset += (size_t)random_int(&trial->random, 0, 63) & ~(alignment - 1);
    Buffer *buffer = aligned_alloc(64, fl_round_up(sizeof *buffer + offset + size + GUARD, 64));
    CHECK(buffer);
    *buffer = (Buffer){run->buffers, offset, size};
    run->buffers = buffer;
    uint8_t *data = buffer->bytes + offset;
    memset(buffer->bytes, GUARD_BYTE, offset);
    memset(data, run->rubbish, size);
    memset(data + size, GUARD_BYTE, GUARD);
    ASAN_POISON_MEMORY_REGION(buffer->bytes, offset);
    ASAN_POISON_MEMORY_REGION(data + size, GUARD);
    return data;
}

/* False if a guard was overwritten. */
static bool free_buffers(Run *run)
{
    bool intact = true;
    while (run->buffers) {
        Buffer *buffer = run->buffers;
        ASAN_UNPOISON_MEMORY_REGION(buffer->bytes, buffer->offset + buffer->size + GUARD);
        for (size_t i = 0; i < buffer->offset; i++)
            intact &= buffer->bytes[i] == GUARD_BYTE;
        for (size_t i = 0; i < GUARD; i++)
            intact &= buffer->bytes[buffer->offset + buffer->size + i] == GUARD_BYTE;
        run->buffers = buffer->next;
        free(buffer);
    }
    return intact;
}

static void fill_row(Random *random, uint8_t *row, int width, int depth, bool extreme)
{
    if (depth == 4) {
        for (int x = 0; x < width; x++)
            ((float *)row)[x] = (float)random_real(random, -4, 4);
        return;
    }
    random_fill(random, row, width);
    for (int x = 0; extreme && x < width; x++)
        row[x] = row[x] & 1 ? 255 : 0;
}

FlImage trial_image(Trial *trial, int width, int height, int channels, int depth)
{
    Random *random = &trial->random;
    bool awkward = !((Run *)trial)->timing;
    bool upside_down = awkward && random_one_in(random, 4);
    bool aliased = awkward && random_one_in(random, 6);
    bool extreme = awkward && random_one_in(random, 5);
    ptrdiff_t row_size = (ptrdiff_t)width * depth;
    ptrdiff_t stride = awkward ? row_size + random_int(random, 0, 20) * depth
                               : (ptrdiff_t)fl_round_up(row_size, FL_SLACK);
    ptrdiff_t last_row = stride * (height - 1);
    FlImage image = {{NULL}, upside_down ? -stride : stride, width, height, channels, depth};
    for (int c = 0; c < channels; c++) {
        if (c > 0 && aliased) {
            image.plane[c] = image.plane[0];
            continue;
        }
        uint8_t *memory = trial_buffer(trial, last_row + row_size + 2 * FL_SLACK, depth);
        image.plane[c] = memory + FL_SLACK + (upside_down ? last_row : 0);
        for (int y = 0; y < height; y++)
            fill_row(random, fl_image_row(&image, c, y), width, depth, extreme);
    }
    return image;
}

FlImage trial_fresh_image(Trial *trial, int width, int height, int channels, int depth)
{
    FlImage image;
    CHECK(fl_image_alloc(&image, trial->arena, width, height, channels, depth));
    for (int c = 0; c < channels; c++)
        memset(image.plane[c], ((Run *)trial)->rubbish, image.stride * height);
    return image;
}

void trial_output(Trial *trial, const void *data, size_t size)
{
    Outputs *outputs = ((Run *)trial)->outputs;
    if (outputs->size + size >= outputs->capacity) {
        outputs->capacity = 2 * (outputs->size + size) + 1;
        uint8_t *larger = realloc(outputs->bytes, outputs->capacity);
        CHECK(larger);
        outputs->bytes = larger;
    }
    memcpy(outputs->bytes + outputs->size, data, size);
    outputs->size += size;
}

void trial_output_image(Trial *trial, const FlImage *image)
{
    for (int c = 0; c < image->channels; c++)
        for (int y = 0; y < image->height; y++)
            trial_output(trial, fl_image_row(image, c, y), (size_t)image->width * image->depth);
}

void trial_describe(Trial *trial, const char *format, ...)
{
    Run *run = (Run *)trial;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->description, sizeof run->description, format, arguments);
    va_end(arguments);
}

/* False if the body wrote outside a buffer. */
static bool run_body(Run *run, const HarnessEntry *entry)
{
    FlArena *arena = run->trial.arena;
    void *scratch = fl_arena_alloc(arena, RUBBISH_SIZE);
    CHECK(scratch);
    memset(scratch, run->rubbish, RUBBISH_SIZE);
    fl_arena_reset(arena);
    run->outputs->size = 0;
    entry->body(&run->trial);
    fl_arena_reset(arena);
    return free_buffers(run);
}

static bool outputs_agree(const Outputs *actual, const Outputs *expected)
{
    if (actual->size != expected->size || actual->size == 0) {
        fprintf(stderr, "%zu bytes of output, %zu from plain C\n", actual->size, expected->size);
        return false;
    }
    if (memcmp(actual->bytes, expected->bytes, actual->size) == 0)
        return true;
    size_t i = 0;
    while (actual->bytes[i] == expected->bytes[i])
        i++;
    fprintf(stderr, "output byte %zu of %zu is %d, %d from plain C\n", i, actual->size,
            actual->bytes[i], expected->bytes[i]);
    return false;
}

bool harness_check(const HarnessEntry *entry, uint64_t seed)
{
    static const uint8_t rubbish[] = {0x00, 0xff, 0x7e};
    _Static_assert(sizeof rubbish >= FL_CPU_LEVELS, "each level has its own rubbish");
    FlArena arena = {0};
    Outputs plain = {0}, vector = {0};
    Random seeds = {seed};
    bool passed = true;
    for (int round = 0; passed && round < entry->rounds; round++) {
        Trial trial = {{random_bits(&seeds)}, round, &arena};
        for (FlCpuLevel level = FL_CPU_C; passed && level <= fl_cpu_supported(); level++) {
            Run run = {trial, .rubbish = rubbish[level], .outputs = level ? &vector : &plain};
            fl_cpu_cap(level);
            passed = run_body(&run, entry);
            if (!passed)
                fprintf(stderr, "wrote outside a buffer\n");
            passed = passed && outputs_agree(run.outputs, &plain);
            if (!passed)
                fprintf(stderr, "FAILED %s at level %s, round %d: %s\n", entry->name,
                        fl_cpu_name(level), round, run.description);
        }
    }
    if (passed)
        printf("ok %s: %d rounds up to %s\n", entry->name, entry->rounds,
               fl_cpu_name(fl_cpu_supported()));
    free(plain.bytes);
    free(vector.bytes);
    fl_arena_free(&arena);
    return passed;
}

void harness_time(const HarnessEntry *entry, uint64_t seed)
{
    /* Grown beforehand, since it cannot grow while the body holds its memory. */
    FlArena arena = {0};
    CHECK(fl_arena_alloc(&arena, 128 << 20));
    fl_arena_reset(&arena);
    Outputs outputs = {0};
    Run run = {{{seed}, 0, &arena}, .timing = true, .outputs = &outputs};
    printf("%s\n", entry->name);
    CHECK(run_body(&run, entry));
    free(outputs.bytes);
    fl_arena_free(&arena);
}
