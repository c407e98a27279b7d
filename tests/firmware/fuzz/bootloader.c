/* The bootloader on a flash that checks board.h's rules. An input is a list of pieces: how to send it, a
 * length of two bytes, and the bytes. */
#include <assert.h>
#include <setjmp.h>
#include <stdlib.h>

/* As source, so that their variables can be cleared between inputs. */
#include "boot.c"
#include "update.c"

#include "fuzz.h"

enum { AS_THEY_ARE, AS_A_COMMAND, AS_A_SEALED_BEGIN, WAYS };

static uint8_t flash[BOARD_FLASH_BYTES], answer[MAX_ANSWER_BYTES];
static bool is_erased[BOARD_FLASH_BYTES];
static size_t answer_bytes;
static jmp_buf restart;

static void check_range(uint32_t offset, size_t length)
{
    assert(offset % FLASH_UNIT_BYTES == 0 && length % FLASH_UNIT_BYTES == 0 && offset + length <= sizeof flash);
}

bool board_flash_erase(uint32_t offset)
{
    assert(offset % BOARD_SECTOR_BYTES == 0);
    check_range(offset, BOARD_SECTOR_BYTES);
    memset(flash + offset, 0xFF, BOARD_SECTOR_BYTES);
    memset(is_erased + offset, true, BOARD_SECTOR_BYTES);
    return true;
}

bool board_flash_write(uint32_t offset, const uint8_t *data, size_t length)
{
    check_range(offset, length);
    assert(length && offset % BOARD_SECTOR_BYTES + length <= BOARD_SECTOR_BYTES);
    assert(!memchr(is_erased + offset, false, length));
    memset(is_erased + offset, false, length);
    memcpy(flash + offset, data, length);
    return true;
}

void board_flash_read(uint32_t offset, uint8_t *data, size_t length)
{
    check_range(offset, length);
    memcpy(data, flash + offset, length);
}

bool board_serial_write(uint8_t byte)
{
    assert(answer_bytes < sizeof answer);
    answer[answer_bytes++] = byte;
    return true;
}

void board_restart(uint8_t mode) { longjmp(restart, mode); }

static void check_after_answer(void)
{
    struct frame frame;
    struct settings settings;
    size_t used;
    assert(frame_scan(answer, answer_bytes, false, &frame, &used) && frame_bytes(&frame) == answer_bytes);
    assert(!store_is_sealed(flash + STORE_HEADER, IMAGE_MAGIC, IMAGE_FORMAT) || update_program_bytes());
    settings_load(&settings);
    assert(!(settings.flags & ~SETTINGS_STORED) && (settings.flags & SETTING_KEY || !(settings.flags & SETTING_AES_ONLY)));
    reached.images += update.is_committed && !update.failure;
    reached.settings += settings.flags != 0;
}

static void receive(const uint8_t *data, size_t length)
{
    while (length--) {
        answer_bytes = 0;
        boot_receive(*data++);
        if (answer_bytes)
            check_after_answer();
    }
}

static void send_piece(uint8_t how, const uint8_t *data, size_t length)
{
    uint8_t block[BLOCK_BYTES] = {0}, frame[MAX_FRAME_BYTES];
    unsigned kind = SERIAL_ANSWER + how / WAYS % 8;
    if (how % WAYS == AS_THEY_ARE || COMMAND_BYTES(length) > sizeof frame) {
        receive(data, length);
        return;
    }
    if (how % WAYS == AS_A_SEALED_BEGIN) {
        memcpy(block, data, length < sizeof block ? length : sizeof block);
        store_seal(block, IMAGE_MAGIC, IMAGE_FORMAT);
        kind = SERIAL_BEGIN, data = block, length = sizeof block;
    }
    receive(frame, frame_close(frame, kind, put_bytes(put_u32(frame + FRAME_HEAD_BYTES, how), data, length)));
}

static void power_on(void)
{
    memset(&update, 0, sizeof update);
    serial = (struct serial){.input = input, .capacity = sizeof input};
}

void fuzz_bootloader(const uint8_t *data, size_t length)
{
    static const uint8_t *next, *end; /* Not local, so that they outlast a longjmp(). */
    next = data, end = data + length;
    memset(flash, 0, sizeof flash);
    memset(is_erased, false, sizeof is_erased);
    (void)setjmp(restart);
    power_on();
    while (end - next >= 3) {
        const uint8_t *piece = next + 3;
        size_t bytes = get_u16(next + 1) < end - piece ? get_u16(next + 1) : (size_t)(end - piece);
        next = piece + bytes;
        send_piece(piece[-3], piece, bytes);
    }
}
