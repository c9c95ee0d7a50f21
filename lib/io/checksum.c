/* XXH64 (Yann Collet's xxHash). Its four independent lanes run at memory bandwidth. */
#include "io/bytes.h"

static const uint64_t prime1 = 0x9e3779b185ebca87U, prime2 = 0xc2b2ae3d27d4eb4fU,
                      prime3 = 0x165667b19e3779f9U, prime4 = 0x85ebca77c2b2ae63U,
                      prime5 = 0x27d4eb2f165667c5U;

static constexpr int LANES = 4;
static constexpr int STRIPE = 8 * LANES;

static uint64_t rotate_left(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static uint64_t mix_word(uint64_t lane, uint64_t word)
{
    return rotate_left(lane + word * prime2, 31) * prime1;
}

static uint64_t hash_stripes(const unsigned char *bytes, int64_t stripe_count)
{
    uint64_t a = prime1 + prime2, b = prime2, c = 0, d = 0 - prime1;
    for (; stripe_count > 0; stripe_count--, bytes += STRIPE) {
        a = mix_word(a, rt_bytes_load(bytes, 8));
        b = mix_word(b, rt_bytes_load(bytes + 8, 8));
        c = mix_word(c, rt_bytes_load(bytes + 16, 8));
        d = mix_word(d, rt_bytes_load(bytes + 24, 8));
    }
    const uint64_t lanes[LANES] = {a, b, c, d};
    uint64_t hash = rotate_left(a, 1) + rotate_left(b, 7) + rotate_left(c, 12) + rotate_left(d, 18);
    for (int i = 0; i < LANES; i++)
        hash = (hash ^ mix_word(0, lanes[i])) * prime1 + prime4;
    return hash;
}

uint64_t rt_checksum(const unsigned char *bytes, int64_t size)
{
    uint64_t hash = (size >= STRIPE ? hash_stripes(bytes, size / STRIPE) : prime5) + (uint64_t)size;
    int64_t offset = size - size % STRIPE;
    for (; offset + 8 <= size; offset += 8)
        hash =
            rotate_left(hash ^ mix_word(0, rt_bytes_load(bytes + offset, 8)), 27) * prime1 + prime4;
    for (; offset + 4 <= size; offset += 4)
        hash = rotate_left(hash ^ rt_bytes_load(bytes + offset, 4) * prime1, 23) * prime2 + prime3;
    for (; offset < size; offset++)
        hash = rotate_left(hash ^ bytes[offset] * prime5, 11) * prime1;
    hash = (hash ^ hash >> 33) * prime2;
    hash = (hash ^ hash >> 29) * prime3;
    return hash ^ hash >> 32;
}
