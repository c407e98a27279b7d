/* TCP and UDP: fills each flow's input, and carries its writes. */
#pragma once

#include "flow.h"

void transport_init(void);

/* One write, sealed first on an AES flow. A TCP flow that cannot take it is reset and closed, so
 * a send must be the last thing that its caller does with the flow. */
void transport_send(struct flow *flow, const uint8_t *data, size_t length);

/* The same for bytes that are ready for the wire. */
void transport_write(struct flow *flow, const uint8_t *data, size_t length);

/* frame_scan() by the board's settings. It counts the bytes that it passes over as junk. */
bool transport_scan(const uint8_t *data, size_t length, struct frame *frame, size_t *used);

/* Drops the first `length` bytes of the input. */
void transport_consume(struct flow *flow, size_t length);

/* True if all that was written has been acknowledged, as it always is over UDP. */
bool transport_is_settled(const struct flow *flow);

void transport_begin_row(struct flow *flow, bool nagle);
void transport_end_row(struct flow *flow);

/* Closes the flow, after what was written has left. Does nothing to one that is closed. */
void transport_close(struct flow *flow);
