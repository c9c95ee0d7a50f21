/* The container of a stored model: a header, the codec's payload, and a checksum of both. */
#ifndef RT_IO_CONTAINER_H
#define RT_IO_CONTAINER_H

#include "io/serialization.h"

static constexpr int RT_FORMAT_VERSION = 2;
static constexpr int RT_HEADER_SIZE = 24;
static constexpr int RT_CHECKSUM_SIZE = 8;

/* Offsets in the header, after the signature. */
static constexpr int RT_VERSION_OFFSET = 8;
static constexpr int RT_KIND_OFFSET = 12;
static constexpr int RT_SIZE_OFFSET = 16;

/* Fills in the header and the checksum of `size` bytes which include the space for both. */
void rt_container_seal(unsigned char *bytes, int64_t size, rt_model_kind kind,
                       uint32_t format_version);

#endif
