/* Runs the firmware's codecs natively: one command a line in, one answer a line out. Bytes are hexadecimal. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "record.h"

static uint8_t out[MAX_FRAME_BYTES + RECORD_OVERHEAD_BYTES], *allocated[16];
static unsigned allocations;

static const char *word(void) { return strtok(NULL, " \n"); }
static uint64_t number(void) { return strtoull(word(), NULL, 10); }

/* In a block of exactly their size, so that the sanitizer sees a read past the end. "-" is no bytes. */
static uint8_t *bytes(size_t *length)
{
    const char *hex = word();
    size_t count = strlen(hex) / 2;
    uint8_t *data = allocated[allocations++] = malloc(count);
    for (size_t i = 0; i < count; i++)
        data[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    if (length)
        *length = count;
    return data;
}

static void print_bytes(const uint8_t *data, size_t length)
{
    putchar(' ');
    for (size_t i = 0; i < length; i++)
        printf("%02x", data[i]);
}

static void print_request(const struct request *request)
{
    printf(" %" PRIu32 " %d %" PRIu32, request->serial, request->nagle, request->ack_delay_us);
    for (unsigned i = 0; i + 1 < request->keys; i++)
        printf(" %" PRIu64, request_interval_us(request, i));
    for (unsigned i = 0; request->draws && i < request->keys; i++)
        printf(" %" PRIu32 " %d", request_draw(request, i).delay_us, request_draw(request, i).drops);
    if (!request->paper_key_bytes)
        print_bytes(out, message_put_start(out, request));
}

static void decode(void)
{
    bool accept_paper_crc = number();
    size_t length, used;
    const uint8_t *data = bytes(&length);
    struct frame frame;
    struct hello hello;
    struct request request;
    struct part part;
    bool found = frame_scan(data, length, accept_paper_crc, &frame, &used);
    printf("%zu", used);
    if (!found) {
        printf(" none");
    } else if (frame.kind == KIND_HELLO && !message_get_hello(&frame, &hello)) {
        printf(" hello %d", hello.cipher);
        print_bytes(hello.random, RANDOM_BYTES);
    } else if (frame.kind == KIND_PART && !message_get_part(&frame, &part)) {
        printf(" part %zu %zu", part.offset, part.total);
        print_bytes(part.data, part.length);
    } else if ((frame.kind == KIND_REQUEST || frame.kind == KIND_PAPER) && !message_get_request(&frame, &request)) {
        printf(" request");
        print_request(&request);
    } else {
        printf(" refused");
    }
}

static void welcome(void)
{
    struct welcome welcome;
    welcome.cipher = (uint8_t)number();
    welcome.random = bytes(NULL);
    welcome.clock = (uint8_t)number();
    uint32_t *limits[] = {&welcome.flows, &welcome.key_pool, &welcome.min_interval_us, &welcome.tick_ps};
    for (unsigned i = 0; i < 4; i++)
        *limits[i] = (uint32_t)number();
    welcome.board = word();
    welcome.firmware = word();
    print_bytes(out, message_put_welcome(out, &welcome));
}

static void key(void)
{
    const uint8_t *id = bytes(NULL);
    unsigned position = (unsigned)number();
    print_bytes(out, message_put_key(out, id, position, bytes(NULL)));
}

static void end(void)
{
    const uint8_t *id = bytes(NULL);
    uint64_t first_key_ns = number(), end_ns = number();
    uint32_t keys = (uint32_t)number(), late_ns[MAX_KEYS];
    for (unsigned i = 0; i < keys; i++)
        late_ns[i] = (uint32_t)number();
    print_bytes(out, message_put_end(out, id, first_key_ns, end_ns, late_ns, keys));
}

static void refusal(void)
{
    const uint8_t *id = bytes(NULL);
    uint8_t reason = (uint8_t)number();
    print_bytes(out, message_put_refusal(out, id, reason, (uint32_t)number()));
}

static void paper_reply(void)
{
    unsigned key_bytes = (unsigned)number();
    print_bytes(out, message_put_paper_head(out));
    for (unsigned position = 0; position < PAPER_KEYS; position++)
        print_bytes(out, message_put_paper_key(out, position, key_bytes));
    print_bytes(out, message_put_paper_tail(out, key_bytes));
}

static struct record_stream stream;

static void keys(void)
{
    const uint8_t *psk = bytes(NULL), *host_random = bytes(NULL), *board_random = bytes(NULL);
    uint8_t cipher = (uint8_t)number();
    record_stream_init(&stream, psk, cipher, host_random, board_random, (uint8_t)number());
}

static void seal(void)
{
    size_t length;
    const uint8_t *plaintext = bytes(&length);
    print_bytes(out, record_seal(&stream, out, plaintext, length));
}

static void open_record(void)
{
    size_t length;
    uint8_t *record = bytes(&length);
    if (record_length(record) == length && record_open(&stream, record))
        print_bytes(record + RECORD_HEAD_BYTES, length - RECORD_OVERHEAD_BYTES);
    else
        printf("refused");
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } commands[] = {{"decode", decode}, {"welcome", welcome}, {"key", key},   {"end", end}, {"refusal", refusal},
                    {"paper", paper_reply}, {"keys", keys},   {"seal", seal}, {"open", open_record}};
    static char line[8 * MAX_FRAME_BYTES];
    while (fgets(line, sizeof line, stdin)) {
        const char *name = strtok(line, " \n");
        for (unsigned i = 0; i < sizeof commands / sizeof *commands; i++)
            if (!strcmp(name, commands[i].name))
                commands[i].run();
        while (allocations)
            free(allocated[--allocations]);
        putchar('\n');
        fflush(stdout);
    }
}
