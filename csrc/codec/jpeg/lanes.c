#include "codec/jpeg/lanes.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "codec/jpeg/lanes_body.h"
#if FL_X86
#include "codec/jpeg/x86/lanes.h"
#endif

static atomic_int forced_kind = FL_JPEG_LANES_FASTEST;

void fl_jpeg_force_lanes(FlJpegLaneKind kind)
{
    atomic_store(&forced_kind, kind);
}

FlJpegLaneKind fl_jpeg_forced_lanes(void)
{
    return atomic_load(&forced_kind);
}

#if FL_X86
enum { MIN_VECTOR_PIECES = 12 }; /* With fewer, most vector lanes would idle. */

/* Which kind is faster depends on the processor, so the two race on the first real work: both
 * write the same values. Several races outvote one that the scheduler upsets. */
enum { RACES_TO_WIN = 5, MIN_RACE_PIECES = 64 };
static atomic_int portable_wins[FL_CPU_LEVELS], vector_wins[FL_CPU_LEVELS];

static FlStatus run_vector_lanes(const FlJpegLaneWork *work, FlCpuLevel level, FlArena *arena)
{
    FlStatus status =
        level >= FL_CPU_AVX512 ? fl_jpeg_run_vector_lanes_avx512(work, arena) : FL_DECLINED;
    return status == FL_DECLINED ? fl_jpeg_run_vector_lanes_avx2(work, arena) : status;
}

static FlStatus race(const FlJpegLaneWork *work, FlCpuLevel level, FlArena *arena)
{
    int64_t start = fl_now_ns();
    FlStatus status = run_vector_lanes(work, level, arena);
    if (status != FL_OK)
        return status;
    int64_t middle = fl_now_ns();
    fl_jpeg_run_portable_lanes_avx2(work);
    atomic_int *wins = fl_now_ns() - middle < middle - start ? portable_wins : vector_wins;
    atomic_fetch_add(&wins[level], 1);
    return FL_OK;
}

/* Declines work that the portable lanes should do instead. */
static FlStatus try_vector_lanes(const FlJpegLaneWork *work, FlCpuLevel level, FlArena *arena)
{
    FlJpegLaneKind kind = fl_jpeg_forced_lanes();
    if (kind != FL_JPEG_LANES_FASTEST)
        return kind == FL_JPEG_LANES_VECTOR ? run_vector_lanes(work, level, arena) : FL_DECLINED;
    if (work->piece_count < MIN_VECTOR_PIECES || atomic_load(&portable_wins[level]) >= RACES_TO_WIN)
        return FL_DECLINED;
    if (work->piece_count >= MIN_RACE_PIECES && atomic_load(&vector_wins[level]) < RACES_TO_WIN)
        return race(work, level, arena);
    return run_vector_lanes(work, level, arena);
}
#endif

bool fl_jpeg_run_lanes(const FlJpegLaneWork *work, FlArena *arena)
{
#if FL_X86
    FlCpuLevel level = fl_cpu_level();
    if (level >= FL_CPU_AVX2) {
        FlStatus status = try_vector_lanes(work, level, arena);
        if (status == FL_DECLINED)
            fl_jpeg_run_portable_lanes_avx2(work);
        return status != FL_NO_MEMORY;
    }
#else
    (void)arena;
#endif
    run_portable_lanes(work);
    return true;
}
