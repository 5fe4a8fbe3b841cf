/* The orders in which encoders write the scans of a progressive file. */
#ifndef TESTS_SUPPORT_JPEG_SCRIPTS_H
#define TESTS_SUPPORT_JPEG_SCRIPTS_H

#include <stdio.h>

#include <jpeglib.h>

#include "jpeg_reference.h"

void set_jpeg_script(j_compress_ptr encoder, JpegScript script, Random *random, FlArena *arena);

#endif
