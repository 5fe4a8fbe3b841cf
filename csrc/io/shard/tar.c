#include "io/shard/tar.h"

#include <string.h>

enum {
    BLOCK = 512,
    MAX_EXTENSION = 1 << 20,
    /* No blocking factor pads with this many. An unfinished, preallocated download has more. */
    MAX_ZEROS = 4 << 20,
    /* At these offsets a GNU sparse header, and each block of its map, says that another block
     * follows. */
    HEADER_CONTINUES = 482,
    MAP_CONTINUES = 504,
};

typedef struct Header {
    char name[100], mode_and_owner[24], size[12], time[12], checksum[8], type, target[100];
    char magic[6], version[2], owner_names[64], device[16], prefix[155], padding[12];
} Header;

_Static_assert(sizeof(Header) == BLOCK, "a header is one block");

/* Holds what the extension headers before a member say, beside its names. */
typedef struct Overrides {
    bool has_size, is_sparse, has_sparse_name;
    uint64_t size;
} Overrides;

static bool is_zeros(const uint8_t *block)
{
    return block[0] == 0 && memcmp(block, block + 1, BLOCK - 1) == 0;
}

/* Reads the digits at `*at`, of which there may be none. Fails before 2^63. */
static bool read_digits(const char **at, const char *end, int base, uint64_t *value)
{
    for (*value = 0; *at < end && **at >= '0' && **at < '0' + base; ++*at) {
        if (*value >= (uint64_t)INT64_MAX / 10)
            return false;
        *value = *value * base + (**at - '0');
    }
    return true;
}

/* Reads octal digits between spaces, or big-endian binary after a byte of 0x80. */
static bool read_number(const char *field, size_t size, uint64_t *value)
{
    const char *at = field, *end = field + size;
    if ((uint8_t)*at == 0x80) {
        for (*value = 0; ++at < end; *value = *value << 8 | (uint8_t)*at)
            if (*value >> 55)
                return false;
        return true;
    }
    while (at < end && *at == ' ')
        at++;
    if (!read_digits(&at, end, 8, value))
        return false;
    while (at < end && *at == ' ')
        at++;
    return at == end || *at == 0;
}

/* The sum counts its own field as spaces. Some old writers summed signed bytes. */
static bool has_right_checksum(const Header *header)
{
    const uint8_t *bytes = (const uint8_t *)header;
    uint16_t first_half = 0, second_half = 0; /* These cannot overflow, and vectorise well. */
    for (int i = 0; i < BLOCK / 2; i++) {
        first_half += bytes[i];
        second_half += bytes[BLOCK / 2 + i];
    }
    uint64_t sum = first_half + second_half, stored;
    for (size_t i = 0; i < sizeof header->checksum; i++)
        sum += ' ' - (uint8_t)header->checksum[i];
    if (!read_number(header->checksum, sizeof header->checksum, &stored))
        return false;
    if (stored == sum)
        return true;
    for (int i = 0; i < BLOCK; i++)
        sum -= bytes[i] & 0x80 ? 256 : 0;
    return stored == sum;
}

/* Appends text that ends at its size or at a zero. */
static bool append(FlTarName *name, const char *text, size_t size)
{
    size = strnlen(text, size);
    if (size > FL_TAR_MAX_NAME - name->size)
        return false;
    memcpy(name->text + name->size, text, size);
    name->size += size;
    return true;
}

static FlParse set_name(FlInput *input, FlTarName *name, const char *text, size_t size)
{
    name->size = 0;
    return append(name, text, size) ? FL_PARSED
                                    : fl_input_reject(input, "a name is longer than 4096 bytes");
}

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    size_t size = strlen(prefix);
    return (size_t)(end - at) >= size && memcmp(at, prefix, size) == 0;
}

static FlParse read_pax_record(FlInput *input, const char *at, const char *end, FlTarMember *member,
                               Overrides *overrides)
{
    const char *equals = memchr(at, '=', end - at);
    if (!equals)
        return fl_input_reject(input, "a pax header is malformed");
    const char *value = equals + 1;
    overrides->is_sparse |= starts_with(at, end, "GNU.sparse.");
    if (starts_with(at, end, "GNU.sparse.name=")) {
        overrides->has_sparse_name = true;
        return set_name(input, &member->name, value, end - value);
    }
    if (starts_with(at, end, "path=") && !overrides->has_sparse_name)
        return set_name(input, &member->name, value, end - value);
    if (starts_with(at, end, "linkpath="))
        return set_name(input, &member->target, value, end - value);
    if (starts_with(at, end, "size=") && value < end) {
        overrides->has_size = true;
        if (!read_digits(&value, end, 10, &overrides->size) || value != end)
            return fl_input_reject(input, "a pax header has an impossible size");
    }
    return FL_PARSED;
}

/* Each record is "LENGTH KEY=VALUE\n", where the length counts all of it. */
static FlParse read_pax(FlInput *input, const char *record, const char *end, FlTarMember *member,
                        Overrides *overrides)
{
    FlParse result = FL_PARSED;
    while (result == FL_PARSED && record < end && *record) {
        const char *at = record;
        uint64_t length;
        if (!read_digits(&at, end, 10, &length) || length > (uint64_t)(end - record) ||
            length < (uint64_t)(at - record) + 2 || *at != ' ' || record[length - 1] != '\n')
            return fl_input_reject(input, "a pax header is malformed");
        record += length;
        result = read_pax_record(input, at + 1, record - 1, member, overrides);
    }
    return result;
}

static bool is_extension(char type)
{
    return type == 'L' || type == 'K' || type == 'x' || type == 'X' || type == 'g';
}

static FlParse read_extension(FlInput *input, char type, FlExtent span, FlTarMember *member,
                              Overrides *overrides)
{
    if (span.size > MAX_EXTENSION)
        return fl_input_reject(input, "an extension header is longer than 1 MiB");
    const char *text = (const char *)fl_input_view(input, span);
    if (!text)
        return FL_PARSE_SHORT;
    if (type == 'L' || type == 'K')
        return set_name(input, type == 'L' ? &member->name : &member->target, text, span.size);
    /* A global header would give all members one name or size, which is of no use, so it is
     * ignored. */
    return type == 'g' ? FL_PARSED : read_pax(input, text, text + span.size, member, overrides);
}

static FlTarKind kind_of(char type, const Overrides *overrides)
{
    if (type == 'S' || overrides->is_sparse)
        return FL_TAR_SPARSE_FILE;
    if (type == '0' || type == '7' || type == 0)
        return FL_TAR_FILE;
    return type == '1' ? FL_TAR_HARD_LINK : type == '2' ? FL_TAR_SYMBOLIC_LINK : FL_TAR_OTHER;
}

static uint64_t padded_end(FlExtent span)
{
    return span.offset + (span.size + BLOCK - 1) / BLOCK * BLOCK;
}

/* The header's fields are too short to overflow a name. */
static void read_short_names(const Header *header, FlTarMember *member)
{
    if (!member->name.size) {
        /* GNU headers, whose magic ends in a space, keep times where the prefix would be. */
        if (header->prefix[0] && memcmp(header->magic, "ustar", sizeof header->magic) == 0) {
            append(&member->name, header->prefix, sizeof header->prefix);
            append(&member->name, "/", 1);
        }
        append(&member->name, header->name, sizeof header->name);
    }
    if (!member->target.size)
        append(&member->target, header->target, sizeof header->target);
}

static FlParse read_member(FlInput *input, const Header *header, const Overrides *overrides,
                           FlTarMember *member)
{
    read_short_names(header, member);
    member->kind = kind_of(header->type, overrides);
    if (overrides->has_size)
        member->data.size = overrides->size;
    if (header->type >= '1' && header->type <= '6')
        member->data.size = 0;
    if (fl_input_exceeds_limit(input, member->data.size))
        return fl_input_reject(input, "a member is longer than 1 GiB, the limit in a stream");

    bool continues = header->type == 'S' && ((const uint8_t *)header)[HEADER_CONTINUES];
    for (; continues; member->data.offset += BLOCK) {
        const uint8_t *map = fl_input_view(input, (FlExtent){member->data.offset, BLOCK});
        if (!map)
            return FL_PARSE_SHORT;
        continues = map[MAP_CONTINUES];
    }
    member->end = padded_end(member->data);
    return member->end <= input->size ? FL_PARSED : FL_PARSE_SHORT;
}

static FlParse skip_zeros(FlInput *input, uint64_t *offset)
{
    for (uint64_t zeros = 0; zeros <= MAX_ZEROS; zeros += BLOCK) {
        const uint8_t *block = fl_input_view(input, (FlExtent){*offset + zeros, BLOCK});
        if (block && is_zeros(block))
            continue;
        *offset += zeros;
        if (block)
            return FL_PARSED;
        uint64_t rest = input->size - *offset;
        const uint8_t *tail = rest ? fl_input_view(input, (FlExtent){*offset, rest}) : NULL;
        return zeros && !(tail && *tail) ? FL_PARSE_END : FL_PARSE_SHORT;
    }
    return fl_input_reject(input, "megabytes of zeros stand in place of members");
}

FlParse fl_tar_read(FlInput *input, uint64_t offset, FlTarMember *member)
{
    member->kind = FL_TAR_OTHER;
    member->name.size = member->target.size = 0;
    Overrides overrides = {0};
    FlParse result = skip_zeros(input, &offset);
    member->start = offset;
    while (result == FL_PARSED) {
        const Header *header = (const Header *)fl_input_view(input, (FlExtent){offset, BLOCK});
        member->data = (FlExtent){offset + BLOCK, 0};
        if (!header)
            result = FL_PARSE_SHORT;
        else if (!has_right_checksum(header))
            result = fl_input_reject(input, "a tar header has a wrong checksum");
        else if (!read_number(header->size, sizeof header->size, &member->data.size))
            result = fl_input_reject(input, "a tar header has an impossible size");
        else if (!is_extension(header->type))
            return read_member(input, header, &overrides, member);
        else
            result = read_extension(input, header->type, member->data, member, &overrides);
        offset = padded_end(member->data);
    }
    member->name.size = 0;
    return result;
}

/* Returns whether the first part of the path is like __this__. */
static bool is_metadata(const FlTarName *name)
{
    const char *slash = memchr(name->text, '/', name->size);
    size_t size = slash ? (size_t)(slash - name->text) : name->size;
    return size >= 4 && memcmp(name->text, "__", 2) == 0 &&
           memcmp(name->text + size - 2, "__", 2) == 0;
}

size_t fl_tar_split(FlTarName *name)
{
    char *end = name->text + name->size, *base = end;
    while (base > name->text && base[-1] != '/')
        base--;
    char *dot = memchr(base, '.', end - base);
    /* Hidden files, such as the .DS_Store and ._NAME of macOS, belong to no sample. */
    if (!dot || dot == base || is_metadata(name))
        return 0;
    for (char *at = dot + 1; at < end; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return dot - name->text;
}

size_t fl_tar_key_size(FlTarMember *member)
{
    bool has_content = member->kind != FL_TAR_OTHER && member->kind != FL_TAR_SYMBOLIC_LINK;
    return has_content ? fl_tar_split(&member->name) : 0;
}
