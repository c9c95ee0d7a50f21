/* Little-endian words at any alignment. */
#ifndef RT_IO_BYTES_H
#define RT_IO_BYTES_H

#include <stdint.h>
#include <string.h>

static inline uint64_t rt_little_endian(uint64_t word)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    return __builtin_bswap64(word);
#else
    return word;
#endif
}

/* `size` is 1 to 8 bytes. */
static inline uint64_t rt_bytes_load(const unsigned char *from, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, from, size);
    return rt_little_endian(word);
}

static inline void rt_bytes_store(unsigned char *to, uint64_t word, size_t size)
{
    word = rt_little_endian(word);
    memcpy(to, &word, size);
}

/* XXH64 with seed 0. */
uint64_t rt_checksum(const unsigned char *bytes, int64_t size);

#endif
