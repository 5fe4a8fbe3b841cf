/* Compiles the portable entropy decoders again, with BMI2's shifts by any register. */
#include "base/cpu.h"

#if FL_X86
#include "codec/jpeg/lanes_body.h"
#include "codec/jpeg/scan_body.h"
#include "codec/jpeg/speculative_scan_body.h"
#include "codec/jpeg/x86/lanes.h"

FL_TARGET_AVX2 void fl_jpeg_run_portable_lanes_avx2(const FlJpegLaneWork *work)
{
    run_portable_lanes(work);
}

FL_TARGET_AVX2 bool fl_jpeg_run_scan_avx2(const Scan *scan)
{
    return run_scan(scan);
}

FL_TARGET_AVX2 void fl_jpeg_run_rounds_avx2(const FlJpegSkips *skips, const uint8_t *bytes,
                                            SkippingLane *lanes)
{
    run_rounds(skips, bytes, lanes);
}
#endif
