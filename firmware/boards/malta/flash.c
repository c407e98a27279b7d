/* The 4 MiB of NOR flash, 32 bits wide, with Intel's command set. The bootloader has the first sector.
 *
 * QEMU swaps the bytes of each word when it reads the flash file, but not when it writes to it. So the
 * file holds what we wrote, and a sector reads swapped until it has been erased under this QEMU. */
#include "bytes.h"
#include "malta.h"

#define WORD(offset) (*(volatile uint32_t *)(0xA0000000u + BOARD_FLASH_ADDRESS + (offset)))
#define ERASE_SECTOR 0x20
#define CLEAR_STATUS 0x50
#define CONFIRM 0xD0
#define WRITE_BUFFER 0xE8
#define READ_ARRAY 0xFF
#define STATUS_READY 0x80
#define STATUS_ERRORS 0x3A
#define BUFFER_BYTES 256u

_Static_assert(BOARD_FLASH_BYTES / BOARD_SECTOR_BYTES <= 32, "each sector needs a bit of erased_sectors");

static uint32_t sector_bit(uint32_t offset) { return 1u << offset / BOARD_SECTOR_BYTES; }

static bool confirm(uint32_t offset)
{
    uint32_t status;
    WORD(offset) = CONFIRM;
    while (!((status = WORD(offset)) & STATUS_READY))
        ;
    return !(status & STATUS_ERRORS);
}

static void read_array(void)
{
    WORD(0) = CLEAR_STATUS;
    WORD(0) = READ_ARRAY;
}

bool board_flash_erase(uint32_t offset)
{
    WORD(offset) = ERASE_SECTOR;
    bool is_erased = confirm(offset);
    if (is_erased)
        RETAINED->erased_sectors |= sector_bit(offset);
    read_array();
    return is_erased;
}

bool board_flash_write(uint32_t offset, const uint8_t *data, size_t length)
{
    bool is_written = true;
    for (uint32_t end = offset + length; is_written && offset < end;) {
        uint32_t first = offset, room = BUFFER_BYTES - offset % BUFFER_BYTES;
        uint32_t words = (end - offset < room ? end - offset : room) / 4;
        WORD(first) = WRITE_BUFFER;
        WORD(first) = words - 1;
        for (; words--; offset += 4, data += 4)
            WORD(offset) = get_u32(data);
        is_written = confirm(first);
    }
    read_array();
    return is_written;
}

void board_flash_read(uint32_t offset, uint8_t *data, size_t length)
{
    for (uint32_t end = offset + length; offset < end; offset += 4) {
        uint32_t word = WORD(offset);
        data = put_u32(data, RETAINED->erased_sectors & sector_bit(offset) ? word : __builtin_bswap32(word));
    }
}
