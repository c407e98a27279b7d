/* A board whose flash is small enough for a fuzzer to fill. */
#pragma once

#define BOARD_NAME "fuzz"
#define BOARD_SECTOR_BYTES 256
#define BOARD_FLASH_BYTES 2048
