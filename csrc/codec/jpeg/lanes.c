#include "codec/jpeg/lanes.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "codec/jpeg/lanes_body.h"

static atomic_int forced_kind = FL_JPEG_LANES_FASTEST;

void fl_jpeg_force_lanes(FlJpegLaneKind kind)
{
    atomic_store(&forced_kind, kind);
}

#if FL_X86
/* Which kind is faster depends on the processor, so the two race on the first real work: both
 * write the same values. A majority of several races outvotes one upset by the scheduler. */
enum { RACES_TO_WIN = 5, MIN_RACE_PIECES = 64 };
enum { MIN_VECTOR_PIECES = 16 }; /* with fewer, most vector lanes would idle */
static atomic_int portable_wins, vector_wins;

static FlStatus race(const FlJpegLaneWork *work, FlArena *arena)
{
    int64_t start = fl_now_ns();
    FlStatus status = fl_jpeg_run_vector_lanes_avx512(work, arena);
    if (status != FL_OK)
        return status;
    int64_t middle = fl_now_ns();
    fl_jpeg_run_portable_lanes_avx2(work);
    atomic_fetch_add(fl_now_ns() - middle < middle - start ? &portable_wins : &vector_wins, 1);
    return FL_OK;
}

/* Declines what the portable lanes should do. */
static FlStatus try_vector_lanes(const FlJpegLaneWork *work, FlArena *arena)
{
    FlJpegLaneKind kind = atomic_load(&forced_kind);
    if (kind == FL_JPEG_LANES_PORTABLE)
        return FL_DECLINED;
    if (kind == FL_JPEG_LANES_VECTOR)
        return fl_jpeg_run_vector_lanes_avx512(work, arena);
    if (work->piece_count < MIN_VECTOR_PIECES || atomic_load(&portable_wins) >= RACES_TO_WIN)
        return FL_DECLINED;
    if (work->piece_count >= MIN_RACE_PIECES && atomic_load(&vector_wins) < RACES_TO_WIN)
        return race(work, arena);
    return fl_jpeg_run_vector_lanes_avx512(work, arena);
}
#endif

bool fl_jpeg_run_lanes(const FlJpegLaneWork *work, FlArena *arena)
{
#if FL_X86
    FlCpuLevel level = fl_cpu_level();
    FlStatus status = level >= FL_CPU_AVX512 ? try_vector_lanes(work, arena) : FL_DECLINED;
    if (status != FL_DECLINED)
        return status == FL_OK;
    if (level >= FL_CPU_AVX2) {
        fl_jpeg_run_portable_lanes_avx2(work);
        return true;
    }
#else
    (void)arena;
#endif
    run_portable_lanes(work);
    return true;
}
