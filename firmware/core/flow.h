/* Flows: one per TCP connection, or per UDP address and port. Each replays one row at a time. */
#pragma once

#include "link.h"
#include "lwip/tcp.h"
#include "record.h"
#include "retransmit.h"
#include "row.h"

struct peer {
    uint32_t address; /* In network order, as lwIP keeps it. */
    uint16_t port;
    uint8_t protocol; /* IP_PROTO_TCP or IP_PROTO_UDP; 0 in a free flow. */
};

struct flow {
    struct flow *next_in_bucket, *next_ready;
    bool is_ready;

    /* From here on a flow is zeroed when it is opened. */
    struct peer peer;
    uint64_t last_used;
    struct tcp_pcb *tcp;
    bool peer_has_closed;
    size_t input_bytes;
    size_t part_bytes; /* Of a frame that is being put together behind the input. */
    uint8_t cipher;
    struct link link;
    struct retransmit retransmit;
    struct row row;
    uint32_t serial; /* Of the request in `row`. */
    size_t end_bytes;

    /* These are written before they are read. */
    struct record_stream to_board, to_host;
    uint8_t end[MAX_END_BYTES]; /* The last END, for a host that asks again. */
    uint8_t input[TCP_WND];
};

void flow_init(void);
struct flow *flow_find(struct peer peer);

/* A new flow, or NULL if none is free. */
struct flow *flow_open(struct peer peer);
void flow_close(struct flow *flow);

/* Of the flows that run no row, the one unused for longest; or NULL. */
struct flow *flow_stalest(void);

/* Asks for a session_step(). Flows get theirs in turn. */
void flow_wake(struct flow *flow);
struct flow *flow_first_ready(void);
void flow_take_ready(void);
