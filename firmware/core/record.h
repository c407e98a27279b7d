/* AES-GCM records and their keys. No I/O. */
#pragma once

#include <stdbool.h>

#include "bearssl.h"
#include "constants.h"

#define RECORD_OVERHEAD_BYTES (RECORD_HEAD_BYTES + RECORD_TAG_BYTES)

/* One direction of one connection. It points into itself, so it must not be moved. */
struct record_stream {
    br_aes_ct_ctr_keys aes;
    br_gcm_context gcm;
    uint64_t sequence;
};

/* The board's random for its `count`th handshake since it got `seed`. */
void record_random(uint8_t *random, const uint8_t *seed, uint64_t count);

void record_stream_init(struct record_stream *stream, const uint8_t *psk, uint8_t cipher,
                        const uint8_t *host_random, const uint8_t *board_random, uint8_t direction);

/* `out` may be `plaintext`. Returns the record's length. */
size_t record_seal(struct record_stream *stream, uint8_t *out, const uint8_t *plaintext, size_t length);

/* The length of the record that begins with these RECORD_HEAD_BYTES, or 0 if none does. */
size_t record_length(const uint8_t *head);

/* Decrypts a whole record in place. Only if this returns true may the plaintext after its head be used. */
bool record_open(struct record_stream *stream, uint8_t *record);
