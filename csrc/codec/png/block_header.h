/* Reads the header of a deflate block (RFC 1951) by zlib's rules. Pillow inflates with zlib, which
 * refuses some Huffman codes that ISA-L would accept. */
#ifndef FL_CODEC_PNG_BLOCK_HEADER_H
#define FL_CODEC_PNG_BLOCK_HEADER_H

#include "codec/bytes.h"

typedef struct FlDeflateBlock {
    bool is_last;
    bool is_coded; /* It has Huffman codes to decode. The fields below are for other blocks. */
    FlBytes stored;
    uint64_t end; /* The next block starts at this bit. */
} FlDeflateBlock;

/* Returns false for a header that zlib refuses, or that does not lie within the stream. */
bool fl_deflate_read_header(FlBytes stream, uint64_t bit, FlDeflateBlock *block);

#endif
