/* TCP's retransmission timer for a row whose link loses or delays frames.
 *
 * lwIP's own ticks every 500 ms of board time, so when a lost key arrived would depend on when its row
 * happened to start. This one depends on the row alone. It fires, as Linux's does at the earliest, 200 ms
 * after the ACK was due. lwIP still does the retransmitting, and fast retransmit too. */
#pragma once

#include "queue.h"

/* lwIP's own timer would take an ACK that is held longer than this for a loss. */
#define RETRANSMIT_LWIP_PATIENCE_NS 500000000u

struct retransmit {
    uint64_t timeout_ns; /* 0 while lwIP's timer is in charge. */
    uint64_t due_ns;
    unsigned expiries; /* Since new data was acknowledged. */
    bool is_queued;
    struct event event;
};

void retransmit_take_over(struct flow *flow, uint64_t longest_round_trip_ns);
void retransmit_hand_back(struct flow *flow);

/* Call before a write, and after new data was acknowledged (RFC 6298, section 5). */
void retransmit_on_write(struct flow *flow);
void retransmit_on_ack(struct flow *flow);
