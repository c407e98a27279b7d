/* The fuzz target. An input's first byte chooses the parser. */
#include <assert.h>
#include <stdlib.h>

#include "bytes.h"
#include "fuzz.h"
#include "message.h"
#include "record.h"

struct reached reached;

/* In a block of exactly their size, so that the sanitizer sees a read past the end. */
static uint8_t *copy(const uint8_t *data, size_t length) { return memcpy(malloc(length), data, length); }

static void use_request(const struct request *request)
{
    uint8_t out[MAX_REPLY_BYTES];
    const uint8_t *text = request->text;
    assert(request->keys >= 2 && request->keys <= MAX_KEYS);
    for (unsigned position = 0; position < request->keys; position++) {
        if (position)
            assert(request_interval_us(request, position - 1) <= PAPER_TICK_US * (uint64_t)UINT32_MAX);
        request_draw(request, position);
        assert(message_put_key(out, request->label, position, text) <= PAPER_MAX_KEY_BYTES);
        text += message_key_bytes(*text);
    }
    if (request->paper_key_bytes)
        message_put_paper_tail(out, request->paper_key_bytes);
    else
        message_put_start(out, request);
    reached.requests++;
}

static void decode(struct frame frame)
{
    uint8_t *body = copy(frame.body, frame.length), out[MAX_FRAME_BYTES];
    frame.body = body;
    struct hello hello;
    struct request request;
    struct part part;
    if (frame.kind == KIND_HELLO && !message_get_hello(&frame, &hello)) {
        memcpy(out, hello.random, RANDOM_BYTES);
    } else if (frame.kind == KIND_PART && !message_get_part(&frame, &part)) {
        memcpy(out + part.offset, part.data, part.length);
    } else if (frame.kind == KIND_REQUEST || frame.kind == KIND_PAPER) {
        uint8_t reason = message_get_request(&frame, &request);
        if (reason)
            message_put_refusal(out, request.label, reason, 0);
        else
            use_request(&request);
    }
    free(body);
}

static void scan(const uint8_t *data, size_t length)
{
    struct frame frame;
    size_t used;
    for (; frame_scan(data, length, true, &frame, &used); data += used, length -= used) {
        assert(frame_bytes(&frame) <= used && used <= length);
        decode(frame);
    }
    assert(used <= length && length - used < MAX_FRAME_BYTES);
}

/* A fuzzer cannot guess a CRC, so this gives a kind and a body their envelope. */
static void wrap_and_scan(const uint8_t *data, size_t length)
{
    if (!length || FRAME_BYTES(length - 1) > MAX_FRAME_BYTES)
        return;
    uint8_t *frame = malloc(FRAME_BYTES(length - 1));
    scan(frame, frame_close(frame, data[0], put_bytes(frame + FRAME_HEAD_BYTES, data + 1, length - 1)));
    free(frame);
}

/* The bytes must not open as a record, and must come back whole from one. */
static void open_records(const uint8_t *data, size_t length)
{
    static const uint8_t secret[PSK_BYTES];
    static struct record_stream stream;
    if (!stream.sequence)
        record_stream_init(&stream, secret, CIPHER_AES128, secret, secret, DIRECTION_TO_BOARD);
    size_t claimed = length >= RECORD_HEAD_BYTES ? record_length(data) : 0;
    if (claimed && claimed <= length) {
        uint8_t *forged = copy(data, claimed);
        stream.sequence = 1;
        assert(!record_open(&stream, forged));
        free(forged);
    }
    if (!length || length > MAX_FRAME_BYTES)
        return;
    uint8_t *record = malloc(length + RECORD_OVERHEAD_BYTES);
    stream.sequence = 2;
    size_t record_bytes = record_seal(&stream, record, data, length);
    stream.sequence = 2;
    assert(record_length(record) == record_bytes && record_open(&stream, record));
    assert(!memcmp(record + RECORD_HEAD_BYTES, data, length));
    scan(record + RECORD_HEAD_BYTES, length);
    reached.records++;
    free(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static void (*const targets[])(const uint8_t *, size_t) = {scan, wrap_and_scan, open_records, fuzz_bootloader};
    if (length)
        targets[data[0] % 4](data + 1, length - 1);
    return 0;
}
