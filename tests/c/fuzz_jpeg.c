/* The seeking JPEG decoder against libjpeg-turbo. `test_jpeg_seek --corpus FOLDER` makes seeds. */
#include "base/hash.h"
#include "support/jpeg_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Random random = {fl_hash(data, size, 0).low};
    check_jpeg((FlBytes){data, size}, &random, 2);
    return 0;
}
