/* Reads tar archives (v7, ustar, GNU and pax), and splits their names as WebDataset does. */
#ifndef FL_IO_SHARD_TAR_H
#define FL_IO_SHARD_TAR_H

#include "io/shard/input.h"

#define FL_TAR_MAX_NAME 4096

typedef enum FlTarKind {
    FL_TAR_OTHER, /* This is a folder or a device, say. */
    FL_TAR_FILE,
    FL_TAR_HARD_LINK,
    FL_TAR_SYMBOLIC_LINK,
    FL_TAR_SPARSE_FILE,
} FlTarKind;

typedef struct FlTarName {
    size_t size;
    char text[FL_TAR_MAX_NAME];
} FlTarName;

typedef struct FlTarMember {
    FlTarKind kind;
    uint64_t start; /* Its first header starts here. Without a name, this is where the damage is. */
    FlExtent data;
    uint64_t end; /* Its padding ends here. */
    FlTarName name, target;
} FlTarMember;

/* Reads the member at the offset, or the first after the zeros there: archives may be joined.
 * Only zeros may end the input. The name is empty unless the member's header was sound. */
FlParse fl_tar_read(FlInput *input, uint64_t offset, FlTarMember *member);

/* Returns the size of the key at the front of the name, or 0 if the name belongs to no sample. A
 * dot and the field follow the key; the field is put into lower case. */
size_t fl_tar_split(FlTarName *name);

/* Works like fl_tar_split, but also returns 0 for a kind of member that has no content. */
size_t fl_tar_key_size(FlTarMember *member);

#endif
