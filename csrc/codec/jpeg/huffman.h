/* Builds the Huffman tables for decoding one symbol at a time. */
#ifndef FL_CODEC_JPEG_HUFFMAN_H
#define FL_CODEC_JPEG_HUFFMAN_H

#include <string.h>

#include "base/cpu.h"
#include "codec/jpeg/header.h"

enum {
    FL_JPEG_LOOKUP_BITS = 10,
    FL_JPEG_LOOKUP_SIZE = 1 << FL_JPEG_LOOKUP_BITS,
    FL_JPEG_LOOKUP_MAX_LENGTH = 18, /* No symbol in the look-up is longer, so three fit one load. */
    FL_JPEG_MAX_VALUE_BITS = 11,
    FL_JPEG_MAX_TABLES = 6,
    FL_JPEG_END_OF_BLOCK = 64, /* This run of zeros stands for the end of a block. */
};

/* A code with the value bits after it. From the lowest bit:
 *    8 bits  the length of both together
 *    8 bits  the run of zeros before the coefficient
 *   16 bits  what to add to all those bits, read as a number, to get the coefficient
 * The last depends on the first value bit, which is therefore looked up with the code. */
typedef uint32_t FlJpegSymbol;

/* Says where the codes of each length lie among all 16-bit numbers. */
typedef struct FlJpegCodes {
    const uint8_t *table; /* It is as in the header. */
    bool is_ac;
    /* It is 0 except in a progressive file's AC scans. There no value may have more bits, and an
     * end of block has a value too, which counts the blocks that it ends. */
    int band_value_bits;
    uint32_t limit[17]; /* Codes no longer than the index, padded to 16 bits, are below this. */
    int offset[17];     /* It leads from a code to its symbol's place in the table. */
} FlJpegCodes;

/* Holds the distinct tables of a file. */
typedef struct FlJpegTables {
    int count;
    int dc[3], ac[3]; /* Each component uses these tables. */
    FlJpegCodes codes[FL_JPEG_MAX_TABLES];
    bool has_lookup;
    /* An entry of 0 means that the symbol must be searched for. */
    FlJpegSymbol lookup[FL_JPEG_MAX_TABLES][FL_JPEG_LOOKUP_SIZE];
} FlJpegTables;

/* Returns false if libjpeg would refuse one of the tables. Not every decoder needs the look-up, so
 * only fl_jpeg_tables_need_lookup builds it. */
bool fl_jpeg_tables_init(FlJpegTables *tables, const FlJpegHeader *header);
void fl_jpeg_tables_need_lookup(FlJpegTables *tables);

/* These do the same for one table. A look-up has FL_JPEG_LOOKUP_SIZE entries. */
bool fl_jpeg_codes_init(FlJpegCodes *codes, const uint8_t *table, bool is_ac);
void fl_jpeg_build_lookup(FlJpegSymbol *lookup, const FlJpegCodes *codes);

/* Splits a table's byte into a run of zeros and a count of value bits. Returns false if no regular
 * file uses that byte. */
static inline bool fl_jpeg_split_symbol(int byte, bool is_ac, int *run, int *value_bits)
{
    *run = is_ac && byte == 0 ? FL_JPEG_END_OF_BLOCK : byte >> 4;
    *value_bits = byte & 15;
    return *value_bits <= FL_JPEG_MAX_VALUE_BITS && (*value_bits || byte == 0 || byte == 0xf0);
}

/* Returns the symbol at the top of `window`, or 0 if there is no regular one. */
FlJpegSymbol fl_jpeg_search_symbol(const FlJpegCodes *codes, uint64_t window);

/* Returns at least 57 bits from a bit position, with the first bit highest. */
static FL_ALWAYS_INLINE uint64_t fl_jpeg_window(const uint8_t *bytes, size_t position)
{
    uint64_t word;
    memcpy(&word, bytes + position / 8, sizeof word);
    return __builtin_bswap64(word) << position % 8;
}

static FL_ALWAYS_INLINE unsigned fl_jpeg_symbol_length(FlJpegSymbol symbol)
{
    return symbol & 63;
}

static FL_ALWAYS_INLINE unsigned fl_jpeg_symbol_run(FlJpegSymbol symbol)
{
    return symbol >> 8 & 0xff;
}

static FL_ALWAYS_INLINE int16_t fl_jpeg_symbol_value(FlJpegSymbol symbol, uint64_t window)
{
    return (int16_t)((window >> (-symbol & 63)) + (symbol >> 16));
}

#endif
