#include "codec/png/block_header.h"

#include "base/numeric.h"

enum { STORED, FIXED_CODES, DYNAMIC_CODES };
enum { MAX_LITERALS = 286, MAX_DISTANCES = 30, END_OF_BLOCK = 256, MAX_LENGTH = 15 };
/* The codes' lengths are themselves written in a small Huffman code. */
enum { LENGTH_SYMBOLS = 19, LENGTH_CODE_BITS = 7, REPEAT_LAST = 16 };
enum { COMPLETE = 1 << MAX_LENGTH, FIXED_END_BITS = 7 };

typedef struct Bits {
    FlBytes stream;
    uint64_t position;
} Bits;

typedef struct LengthCode {
    uint8_t symbol, bits;
} LengthCode;

/* Reads up to 16 bits. Zeros follow the end of the stream. */
static unsigned peek(const Bits *bits, int count)
{
    uint32_t word = 0;
    uint64_t byte = bits->position / 8;
    if (byte + sizeof word <= bits->stream.size)
        memcpy(&word, bits->stream.data + byte, sizeof word);
    else if (byte < bits->stream.size)
        word = fl_little_endian(bits->stream.data + byte, (int)(bits->stream.size - byte));
    return word >> bits->position % 8 & ((1U << count) - 1);
}

static int take(Bits *bits, int count)
{
    unsigned value = peek(bits, count);
    bits->position += count;
    return (int)value;
}

/* Returns the part of all bit strings that start with a code, out of COMPLETE. */
static int coverage(const uint8_t *lengths, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += (COMPLETE >> lengths[i]) % COMPLETE;
    return sum;
}

static bool read_length_code(Bits *bits, int count, LengthCode table[1 << LENGTH_CODE_BITS])
{
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[LENGTH_SYMBOLS] = {0};
    for (int i = 0; i < count; i++)
        lengths[order[i]] = take(bits, 3);
    if (coverage(lengths, LENGTH_SYMBOLS) != COMPLETE)
        return false;
    int code = 0;
    for (int length = 1; length <= LENGTH_CODE_BITS; length++, code *= 2) {
        for (int symbol = 0; symbol < LENGTH_SYMBOLS; symbol++) {
            if (lengths[symbol] != length)
                continue;
            /* A code's highest bit comes first in the stream. */
            int reversed = 0;
            for (int i = 0; i < length; i++)
                reversed |= (code >> i & 1) << (length - 1 - i);
            for (int i = reversed; i < 1 << LENGTH_CODE_BITS; i += 1 << length)
                table[i] = (LengthCode){symbol, length};
            code++;
        }
    }
    return true;
}

static bool read_lengths(Bits *bits, const LengthCode *table, uint8_t *lengths, int count)
{
    static const struct {
        int least, extra_bits;
    } runs[] = {{3, 2}, {3, 3}, {11, 7}};

    for (int done = 0; done < count;) {
        LengthCode code = table[peek(bits, LENGTH_CODE_BITS)];
        bits->position += code.bits;
        if (code.symbol < REPEAT_LAST) {
            lengths[done++] = code.symbol;
            continue;
        }
        int kind = code.symbol - REPEAT_LAST;
        int run = runs[kind].least + take(bits, runs[kind].extra_bits);
        if (run > count - done || (kind == 0 && done == 0))
            return false;
        memset(lengths + done, kind == 0 ? lengths[done - 1] : 0, run);
        done += run;
    }
    return true;
}

static bool has_sound_codes(Bits *bits)
{
    int literals = 257 + take(bits, 5);
    int distances = 1 + take(bits, 5);
    LengthCode table[1 << LENGTH_CODE_BITS] = {0};
    uint8_t lengths[MAX_LITERALS + MAX_DISTANCES] = {0};
    if (literals > MAX_LITERALS || distances > MAX_DISTANCES ||
        !read_length_code(bits, 4 + take(bits, 4), table) ||
        !read_lengths(bits, table, lengths, literals + distances))
        return false;
    /* The distances alone may have an incomplete code: none at all, or one of a single bit. */
    int covered = coverage(lengths + literals, distances);
    bool is_single = covered == COMPLETE / 2 && memchr(lengths + literals, 1, distances);
    return lengths[END_OF_BLOCK] && coverage(lengths, literals) == COMPLETE &&
           (covered == COMPLETE || covered == 0 || is_single);
}

static bool read_stored(Bits *bits, FlDeflateBlock *block)
{
    bits->position = fl_round_up(bits->position, 8);
    size_t size = take(bits, 16);
    size_t complement = take(bits, 16), start = bits->position / 8;
    if ((size ^ complement) != 0xFFFF || start + size > bits->stream.size)
        return false;
    block->stored = (FlBytes){bits->stream.data + start, size};
    bits->position += 8 * size;
    return true;
}

bool fl_deflate_read_header(FlBytes stream, uint64_t bit, FlDeflateBlock *block)
{
    Bits bits = {stream, bit};
    *block = (FlDeflateBlock){.is_last = take(&bits, 1), .stored = {stream.data, 0}};
    switch (take(&bits, 2)) {
    case STORED:
        if (!read_stored(&bits, block))
            return false;
        break;
    case FIXED_CODES:
        /* Encoders flush with a block that ends at once. */
        block->is_coded = take(&bits, FIXED_END_BITS) != 0;
        break;
    case DYNAMIC_CODES:
        if (!has_sound_codes(&bits))
            return false;
        block->is_coded = true;
        break;
    default:
        return false;
    }
    block->end = bits.position;
    return bits.position <= 8 * (uint64_t)stream.size;
}
