/* What the board has done since it started, and how much of each pool is in use now. */
#pragma once

#include "command.h"

extern uint64_t counters[COUNTERS]; /* By COUNTER_ constant. */

/* By POOL_ constant. The owners of the core's own pools keep these up to date. */
extern uint32_t counters_in_use[POOLS];

/* Fills in the pools and the counters. */
void counters_read(struct activity *activity);
