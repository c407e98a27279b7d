/* The true random number generator. The core hashes the seed, so a bias does no harm, but a repeat would. */
#include "bytes.h"
#include "pic32mz.h"

#define RNGCON 0xBF8E6004u
#define RNGSEED1 0xBF8E6018u
#define RNGSEED2 0xBF8E601Cu
#define RNGCNT 0xBF8E6020u

#define CON_TRNGEN 0x0100
#define CON_TRNGMODE 0x0800 /* Corrects for bias. */
#define CNT_64_BITS 0x40
#define PATIENCE_NS 10000000u

static bool has_equal_words(const uint8_t *seed)
{
    for (size_t at = 4; at < SEED_BYTES; at += 4)
        for (size_t before = 0; before < at; before += 4)
            if (get_u32(seed + at) == get_u32(seed + before))
                return true;
    return false;
}

bool entropy_read(uint8_t *seed)
{
    uint8_t *at = seed;
    sfr_write(RNGCON, CON_TRNGEN | CON_TRNGMODE);
    while (at < seed + SEED_BYTES && clock_await(RNGCNT, CNT_64_BITS, CNT_64_BITS, PATIENCE_NS)) {
        at = put_u32(at, sfr_read(RNGSEED2));
        at = put_u32(at, sfr_read(RNGSEED1));
    }
    sfr_write(RNGCON, 0);
    return at == seed + SEED_BYTES && !has_equal_words(seed);
}
