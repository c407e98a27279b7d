/* The bootloader's end of the serial line. */
#pragma once

#include "board.h"

/* Takes one byte from the serial line, and serves and answers the command that it ends. */
void boot_receive(uint8_t byte);
