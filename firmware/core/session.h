/* What a flow does next: go on with its row, or serve the next frame in its input. */
#pragma once

#include "flow.h"

void session_step(struct flow *flow);

/* How long that step can take. */
uint32_t session_work_ns(const struct flow *flow);
