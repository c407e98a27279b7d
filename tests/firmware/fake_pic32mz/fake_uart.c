/* UART2 at 115,200 baud, with its two buffers of eight bytes. */
#include <string.h>

#include "chip.h"

enum { MODE = 0x22200, STA = 0x22210, TXREG = 0x22220, RXREG = 0x22230, BRG = 0x22240, U2RXR = 0x1470, RPB14R = 0x1578 };
enum { URXDA = BIT(0), OERR = BIT(1), TRMT = BIT(8), UTXBF = BIT(9), UTXEN = BIT(10), URXEN = BIT(12), DEPTH = 8 };
#define BYTE_NS 86806

static struct queue {
    uint8_t bytes[8192];
    size_t count;
    uint64_t next_ns;
} on_the_wire, received, to_send;

static void put(struct queue *queue, uint8_t byte)
{
    REQUIRE(queue->count < sizeof queue->bytes);
    if (!queue->count)
        queue->next_ns = now_ns + BYTE_NS;
    queue->bytes[queue->count++] = byte;
}

static uint8_t take(struct queue *queue)
{
    uint8_t byte = queue->bytes[0];
    memmove(queue->bytes, queue->bytes + 1, --queue->count);
    queue->next_ns += BYTE_NS;
    return byte;
}

static bool is_on(uint32_t direction)
{
    if (!(*sfr(MODE) & BIT(15)) || !(*sfr(STA) & direction))
        return false;
    uint32_t baud = 100000000 / (*sfr(MODE) & BIT(3) ? 4 : 16) / (*sfr(BRG) + 1);
    REQUIRE(baud > 114000 && baud < 116400 && !(*sfr(MODE) & 7));
    REQUIRE(*sfr(U2RXR) == 1 && pin_is_digital('G', 6) && *sfr(RPB14R) == 2);
    return true;
}

void uart_feed(const uint8_t *data, size_t length)
{
    while (length--)
        put(&on_the_wire, *data++);
}

static void advance(void)
{
    if (on_the_wire.count && now_ns >= on_the_wire.next_ns) {
        uint8_t byte = take(&on_the_wire);
        if (received.count == DEPTH)
            *sfr(STA) |= OERR;
        if (is_on(URXEN) && !(*sfr(STA) & OERR))
            put(&received, byte);
    }
    if (to_send.count && now_ns >= to_send.next_ns)
        report("serial", (uint8_t[]){take(&to_send)}, 1);
}

static bool read(uint32_t offset, uint32_t *value)
{
    if (offset == RXREG) {
        REQUIRE(received.count);
        *value = take(&received);
    } else {
        *value |= (received.count ? URXDA : 0) | (to_send.count > DEPTH ? UTXBF : 0) | (to_send.count ? 0 : TRMT);
    }
    return offset == RXREG || offset == STA;
}

static bool written(uint32_t offset, uint32_t old)
{
    if (offset == TXREG) {
        REQUIRE(is_on(UTXEN) && to_send.count <= DEPTH);
        put(&to_send, (uint8_t)*sfr(TXREG));
    } else if (offset == STA && old & ~*sfr(STA) & OERR) {
        received.count = 0;
    }
    return offset == MODE || offset == STA || offset == TXREG || offset == BRG;
}

const struct part uart = {MODE, MODE + 0x1FF, read, written, advance};
