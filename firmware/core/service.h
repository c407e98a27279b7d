/* The application's end of the serial line. It runs in the gaps between keys, after all other work. */
#pragma once

#include "board.h"

void service_init(void);

/* Does a step that takes at most `room_ns`; false if there is none to do. */
bool service_step(uint64_t now_ns, uint64_t room_ns);

/* When to look at the line again even if nothing wakes the board; NEVER while it is quiet. */
uint64_t service_due_ns(uint64_t now_ns);
