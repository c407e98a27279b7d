/* The replay of one row: from the request that admits it to its END. */
#pragma once

#include "message.h"
#include "queue.h"

enum row_state {
    ROW_NONE,
    ROW_SEALING,  /* Its keys are encrypted one by one, ahead of time. */
    ROW_PLACING,  /* It waits for START to be acknowledged, then looks for a start. */
    ROW_TYPING,   /* The link acts in this state and the next. */
    ROW_DRAINING, /* All keys are written, but some are held or unacknowledged. */
};

/* The lateness of a key that the board itself lost, so that the link does not take the blame. */
#define LATE_NEVER_SENT UINT32_MAX

struct key {
    struct key *next;
    uint64_t offset_ns; /* From the first key. */
    uint32_t late_ns;
    uint32_t tcp_end; /* The sequence number after it, once it is written. */
    struct draw draw;
    uint8_t length;
    uint8_t write[PAPER_MAX_KEY_BYTES];
};

struct row {
    enum row_state state;
    uint8_t id[ROW_ID_BYTES];
    uint8_t paper_key_bytes;
    bool nagle, has_draws;
    unsigned key_count;
    struct key *keys;
    struct key *next;    /* To seal, or to write. */
    struct key *written; /* The newest key that lwIP has been given. */
    uint64_t start_ns;
    struct event key_event;
};

void row_init(void);

/* Reserves the row's memory and sends START. Returns 0, or the REASON_ and the detail to refuse with. */
uint8_t row_admit(struct flow *flow, const struct request *request, uint32_t *detail);

/* Takes the row a step further, if it can go on, within row_work_ns(). */
void row_step(struct flow *flow);
uint32_t row_work_ns(const struct flow *flow);

/* Gives back all that the row holds, in any state. */
void row_abandon(struct flow *flow);
