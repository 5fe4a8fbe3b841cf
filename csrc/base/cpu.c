#include "base/cpu.h"

#include <stdatomic.h>
#include <string.h>

#include "base/numeric.h"

/* This architecture's levels come first, in order. */
#if FL_ARM
static const char *const level_names[] = {"c", "neon", "avx2", "avx512"};
#else
static const char *const level_names[] = {"c", "avx2", "avx512", "neon"};
#endif
static atomic_int level_in_use = -1;

FlCpuLevel fl_cpu_supported(void)
{
#if FL_X86
    /* Every processor with these three also has the rest of FL_AVX2_FEATURES. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return FL_CPU_C;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd") &&
        __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
        __builtin_cpu_supports("avx512vnni"))
        return FL_CPU_AVX512;
    return FL_CPU_AVX2;
#elif FL_ARM
    return FL_CPU_NEON;
#else
    return FL_CPU_C;
#endif
}

FlCpuLevel fl_cpu_level(void)
{
    int level = atomic_load_explicit(&level_in_use, memory_order_relaxed);
    return level < 0 ? fl_cpu_supported() : (FlCpuLevel)level;
}

void fl_cpu_cap(FlCpuLevel cap)
{
    FlCpuLevel supported = fl_cpu_supported();
    atomic_store(&level_in_use, cap < supported ? cap : supported);
}

const char *fl_cpu_name(FlCpuLevel level)
{
    return level_names[level];
}

bool fl_cpu_parse(const char *name, FlCpuLevel *level)
{
    for (size_t i = 0; i < FL_COUNT(level_names); i++) {
        if (strcmp(name, level_names[i]) == 0) {
            *level = i < FL_CPU_LEVELS ? (FlCpuLevel)i : fl_cpu_supported();
            return true;
        }
    }
    return false;
}
