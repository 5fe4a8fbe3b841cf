/* Instruction levels. A kernel family keeps one function table a level and picks by
 * fl_cpu_level() at each use, so that tests can reach every level in one process. */
#ifndef FL_BASE_CPU_H
#define FL_BASE_CPU_H

#include <stdbool.h>

#if defined(__x86_64__)
#define FL_X86 1
#define FL_AVX2_FEATURES "avx2,fma,f16c,bmi,bmi2,lzcnt,popcnt,movbe"
#define FL_TARGET_AVX2 __attribute__((target(FL_AVX2_FEATURES)))
#define FL_TARGET_AVX512                                                                           \
    __attribute__((target(FL_AVX2_FEATURES ",avx512f,avx512cd,avx512bw,avx512dq,avx512vl,"         \
                                           "avx512vbmi,avx512vbmi2,avx512vnni")))
#else
#define FL_X86 0
#endif

#if defined(__aarch64__)
#define FL_ARM 1
#else
#define FL_ARM 0
#endif

typedef enum FlCpuLevel {
    FL_CPU_C,
#if FL_X86
    FL_CPU_AVX2, /* This is for Haswell, Zen and later. */
    /* This is for Ice Lake, Zen 4 and later, since the kernels need byte permutes. */
    FL_CPU_AVX512,
#elif FL_ARM
    FL_CPU_NEON, /* Every 64-bit Arm processor has this: it is ARMv8.0 without extensions. */
#endif
    FL_CPU_LEVELS,
} FlCpuLevel;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "hashes and stored formats copy their integers as they lie in memory");

enum { FL_CACHE_LINE = 64, FL_HUGE_PAGE = 2 << 20 };

#define FL_ALWAYS_INLINE inline __attribute__((always_inline))

/* Returns the best level that this processor can run. */
FlCpuLevel fl_cpu_supported(void);

/* Returns the level in use, which is the supported one unless fl_cpu_cap has lowered it. */
FlCpuLevel fl_cpu_level(void);
void fl_cpu_cap(FlCpuLevel cap);

const char *fl_cpu_name(FlCpuLevel level);

/* Reads a cap. The name of another architecture's level caps nothing, so that one setting can
 * serve machines of both kinds. */
bool fl_cpu_parse(const char *name, FlCpuLevel *level);

#endif
