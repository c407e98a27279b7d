/* Which moments are taken by keys, so that a row can start where none of its keys meets another's. */
#pragma once

#include "board.h"

#define CALENDAR_SLOT_NS (1u << BOARD_SLOT_SHIFT)

/* True if every booked key is more than one slot away. */
bool calendar_is_free(uint64_t at_ns);
void calendar_book(uint64_t at_ns);
void calendar_release(uint64_t at_ns);
