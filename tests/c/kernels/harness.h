/* Checks every vector kernel against plain C, and times it.
 *
 *   test_kernels [--seed N] [NAME]    runs the checks whose names start with NAME
 *   test_kernels --quick [NAME]       runs a sixth of their rounds, for an emulator
 *   test_kernels --time [NAME]        runs the timings instead
 *
 * A family is one file in this folder, which needs no mention anywhere else:
 *
 *   KERNEL_CHECK(blur, 500)
 *   {
 *       FlImage source = trial_image(trial, random_size(&trial->random, 200), 9, 3, 1);
 *       FlImage result = trial_fresh_image(trial, source.width, 9, 3, 1);
 *       fl_blur(&source, &result);
 *       trial_output_image(trial, &result);
 *   }
 *
 *   KERNEL_TIMING(blur)
 *   {
 *       ...
 *       TIME(trial, "224x224") {
 *           fl_blur(&source, &result);
 *       }
 *   }
 *
 * Each round of a check runs once at every level, from the same random state, and must give the
 * same outputs. What a kernel must not depend on, such as slack, differs between those runs. */
#ifndef TESTS_KERNELS_HARNESS_H
#define TESTS_KERNELS_HARNESS_H

#include "base/cpu.h"
#include "base/image.h"
#include "support/check.h"
#include "support/random.h"

/* All memory that comes from a trial lives until its body returns. */
typedef struct Trial {
    Random random;
    int round;      /* from 0 */
    FlArena *arena; /* for the kernel's own use; holds rubbish */
} Trial;

/* Exactly `size` bytes of rubbish, aligned to `alignment`, a power of two up to 64, and often to no
 * more. Writing outside them fails the check; so does reading, under AddressSanitizer. */
void *trial_buffer(Trial *trial, size_t size, size_t alignment);

/* A source, as awkward as FlImage allows: unaligned, at times upside down or with aliased planes,
 * at times only of extreme values. Floats lie in [-4, 4]. In a timing it is an ordinary image. */
FlImage trial_image(Trial *trial, int width, int height, int channels, int depth);

/* A result, from fl_image_alloc. */
FlImage trial_fresh_image(Trial *trial, int width, int height, int channels, int depth);

/* Adds to what is compared with plain C. A round must output something. */
void trial_output(Trial *trial, const void *data, size_t size);
void trial_output_image(Trial *trial, const FlImage *image);

/* Says what this round does, to be printed if it fails. */
__attribute__((format(printf, 2, 3))) void trial_describe(Trial *trial, const char *format, ...);

/* Repeats the statement that follows, the levels taking turns, and prints each level's best mean
 * time. Every turn starts from the same random state; every repeat gets back its arena memory. */
#define TIME(trial, label) for (timer_start(trial, label); timer_continues(trial);)

#define KERNEL_CHECK(name, rounds) HARNESS_ENTRY(check_##name, #name, rounds)
#define KERNEL_TIMING(name) HARNESS_ENTRY(time_##name, #name, 0)

/* The rest serves the macros above, and main.c. */

typedef struct HarnessEntry {
    const char *name;
    void (*body)(Trial *trial);
    int rounds; /* 0 in a timing */
    struct HarnessEntry *next;
} HarnessEntry;

#define HARNESS_ENTRY(function, name, rounds)                                                      \
    static void function(Trial *trial);                                                            \
    __attribute__((constructor)) static void register_##function(void)                             \
    {                                                                                              \
        static HarnessEntry entry = {name, function, rounds, NULL};                                \
        harness_register(&entry);                                                                  \
    }                                                                                              \
    static void function(Trial *trial)

void harness_register(HarnessEntry *entry);
bool harness_check(const HarnessEntry *entry, uint64_t seed);
void harness_time(const HarnessEntry *entry, uint64_t seed);
void timer_start(Trial *trial, const char *label);
bool timer_continues(Trial *trial);

#endif
