/* Compiles the portable entropy decoders again, with BMI2's shifts by any register. */
#include "base/cpu.h"

#if FL_X86
#include "codec/jpeg/lanes_body.h"
#include "codec/jpeg/scan_body.h"
#include "codec/jpeg/x86/lanes.h"

FL_TARGET_AVX2 void fl_jpeg_run_portable_lanes_avx2(const FlJpegLaneWork *work)
{
    run_portable_lanes(work);
}

FL_TARGET_AVX2 bool fl_jpeg_skip_mcus_avx2(FlJpegScanner *scan, int count)
{
    return read_mcus(scan, count, false, NULL);
}

FL_TARGET_AVX2 bool fl_jpeg_decode_mcus_avx2(FlJpegScanner *scan, int count, int16_t *blocks)
{
    return read_mcus(scan, count, true, blocks);
}
#endif
