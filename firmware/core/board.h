/* What a board supplies to the core: these functions, and the sizes in its own board_config.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "board_config.h"
#include "command.h"

/* Each program's first line on the console. The host also finds it in a file, to tell what that holds. */
#define BANNER(program) "ksreplay " program " " BOARD_NAME " " FIRMWARE_ID "\n"

struct board_info {
    uint8_t clock; /* A CLOCK_ constant. */
    uint32_t tick_ps;
    uint32_t send_ns; /* What a send can take beyond its instructions. Work keeps this much further from keys. */
    uint8_t mac[6];
    struct settings settings; /* The defaults. Without SETTING_SEED and SETTING_KEY the core refuses AES. */
    uint8_t fixed_settings;   /* The SETTING_ bits that those in flash must not replace. */
    uint8_t seed[SEED_BYTES]; /* Must never repeat, also across reboots. */
    bool has_serial, has_flash;
};

/* Brings up the clock, the console and Ethernet. The result must stay valid. */
struct board_info *board_init(void);

/* Monotonic. The core calls it, or waits, at least once a second while it is awake. */
uint64_t board_now_ns(void);

/* Returns as soon after `deadline_ns` as it can. */
void board_spin_until(uint64_t deadline_ns);

/* The same, but returns early once a received frame waits. */
void board_wait_until(uint64_t deadline_ns);

/* The same while no row runs, and a byte on the serial line ends it too. It should use no CPU, and may
 * return early or a little late. If the deadline is UINT64_MAX, the clock may stand still meanwhile. */
void board_sleep_until(uint64_t deadline_ns);

/* The oldest received Ethernet frame, or NULL. Its checksum may still follow it.
 * It stays valid, and the oldest, until board_net_next(). */
const uint8_t *board_net_peek(size_t *length);
void board_net_next(void);

/* Readies a frame, starts it at `deadline_ns` (at once if that has passed), and returns when it did.
 * The time from the deadline to the wire must not depend on the frame. */
uint64_t board_net_send(const uint8_t *frame, size_t length, uint64_t deadline_ns);

/* The serial line. Neither waits: each returns false if there is no byte, or no room for one. */
bool board_serial_read(uint8_t *byte);
bool board_serial_write(uint8_t byte);

/* Text for people. It may wait, so the core writes none while a row runs. */
void board_console_write(const char *text);

/* BOARD_FLASH_BYTES of flash, without the bootloader's own. Offsets and lengths are multiples of
 * FLASH_UNIT_BYTES. A write stays within a sector, and each unit is written once after an erase. */
bool board_flash_erase(uint32_t offset);
bool board_flash_write(uint32_t offset, const uint8_t *data, size_t length);
void board_flash_read(uint32_t offset, uint8_t *data, size_t length);

/* Lets the serial line finish, and resets the board. `mode` is the MODE_ to come up in. */
_Noreturn void board_restart(uint8_t mode);

/* For the bootloader: brings up the serial line and the flash. True if board_restart() or the user asks
 * for the bootloader to stay. */
bool board_boot_init(void);

/* For the bootloader: may sleep until a byte arrives. */
void board_serial_wait(void);

/* For the bootloader: runs the program that was found whole at this offset of the flash. */
_Noreturn void board_start_program(uint32_t offset, uint32_t length);

/* Stops for good. */
_Noreturn void board_halt(void);

/* What the core supplies to a board: start-up ends in one of the first two, and a fault in one of the others. */
_Noreturn void core_main(void);
_Noreturn void boot_main(void);
_Noreturn void core_exception(uint32_t cause, uint32_t address);
_Noreturn void core_panic(const char *why);
