/* The flash controller, over a file. CUT=n takes the power away in the middle of the nth operation, FAIL=n
 * makes it report an error, and WEAK=n makes it do nothing and report none. */
#define _POSIX_C_SOURCE 200809L
#include <cpu.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "chip.h"

enum { CON = 0x600, KEY = 0x610, ADDR = 0x620, DATA = 0x630 };
enum { WR = BIT(15), WREN = BIT(14), WRERR = BIT(13), NVMOP = 15, NOP = 0, QUAD_WORD = 2, ERASE_PAGE = 4 };
enum { BASE = 0x1D000000, BYTES = 0x200000, PAGE_BYTES = 0x4000 };

static uint8_t *flash;
static unsigned keys_given, operations;
static uint64_t done_ns;

void nvm_open(const char *path)
{
    flash = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    REQUIRE(flash != MAP_FAILED);
}

const void *cpu_uncached(uint32_t physical)
{
    REQUIRE(physical - BASE < BYTES && !(*sfr(CON) & WR));
    return flash + (physical - BASE);
}

/* The keys open the controller only for the very next access. */
void nvm_note_access(uint32_t offset)
{
    if (offset != KEY && offset != CON + 8)
        keys_given = 0;
}

static void operate(uint32_t operation)
{
    uint32_t offset = *sfr(ADDR) - BASE, length = operation == ERASE_PAGE ? PAGE_BYTES : 16;
    REQUIRE((operation == ERASE_PAGE || operation == QUAD_WORD) && offset < BYTES && offset % length == 0);
    done_ns = now_ns + (operation == ERASE_PAGE ? 5000000 : 20000);
    operations++;
    if (operations == option("FAIL"))
        *sfr(CON) |= WRERR;
    if (*sfr(CON) & WRERR || operations == option("WEAK"))
        return;
    bool is_cut = operations == option("CUT");
    for (uint32_t at = 0; at < length; at++) {
        uint8_t *byte = flash + offset + at, unchanged = is_cut ? (uint8_t)rand() : 0;
        REQUIRE(operation == ERASE_PAGE || *byte == 0xFF);
        uint8_t wanted = operation == ERASE_PAGE ? 0xFF : (uint8_t)(*sfr(DATA + 0x10 * (at / 4)) >> 8 * (at % 4));
        *byte = (uint8_t)((*byte & unchanged) | (wanted & ~unchanged));
    }
    if (is_cut)
        finish("power cut");
}

static bool written(uint32_t offset, uint32_t old)
{
    uint32_t value = *sfr(offset);
    REQUIRE(!((offset == CON ? old : *sfr(CON)) & WR));
    if (offset == KEY) {
        keys_given = value == 0xAA996655 ? 1 : keys_given == 1 && value == 0x556699AA ? 2 : 0;
    } else if (offset == CON) {
        REQUIRE(!(old & WREN) || !((old ^ value) & NVMOP));
        REQUIRE(!(value & WR) || (keys_given == 2 && old & WREN));
        keys_given = 0;
        if (value & WR && (value & NVMOP) == NOP)
            *sfr(CON) &= ~WRERR;
        else if (value & WR)
            operate(value & NVMOP);
    }
    return offset <= DATA + 0x30;
}

static bool read(uint32_t offset, uint32_t *value)
{
    (void)value;
    return offset == CON;
}

static void advance(void)
{
    if (now_ns >= done_ns)
        *sfr(CON) &= ~WR;
}

const struct part nvm = {CON, CON + 0x1FF, read, written, advance};
