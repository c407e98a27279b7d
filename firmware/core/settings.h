/* Settings in flash. Two sectors take turns, and the old copy is erased only once the new one is whole,
 * so a loss of power leaves the old settings or the new. */
#pragma once

#include "board.h"

/* All zeros if none are stored. */
void settings_load(struct settings *settings);

/* Lets the stored settings replace the board's own, except for those that it has fixed. */
void settings_apply(struct board_info *board);

/* Serves SET. Returns a STATUS_ constant. */
uint8_t settings_store(const struct command *command);
