/* The image in flash, and its replacement.
 *
 * The header is erased first and written last, and only over a program whose CRC is right. So at any
 * moment the flash holds the old image, the new one, or none. */
#pragma once

#include "board.h"

/* The length of the program, if the flash holds a whole image for this board; or else 0. */
uint32_t update_program_bytes(void);

/* Each serves its command, and returns a STATUS_ constant. */
uint8_t update_begin(const struct command *command);
uint8_t update_write(const struct command *command);
uint8_t update_commit(void);

/* How much of the new program is in flash. */
uint32_t update_written_bytes(void);
