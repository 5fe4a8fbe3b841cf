/* Computes CRC32C (Castagnoli), and the masked form of it that TFRecord stores. */
#ifndef FL_IO_CRC32C_H
#define FL_IO_CRC32C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_CHECKSUM_SIZE 4

/* Reads exactly `size` bytes. */
uint32_t fl_crc32c(const uint8_t *data, size_t size);

/* Returns whether the FL_CHECKSUM_SIZE bytes after the data are its masked checksum. */
bool fl_checksum_follows(const uint8_t *data, size_t size);

#endif
