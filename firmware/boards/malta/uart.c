/* Two 16550 UARTs. The first is a console for the program that runs QEMU. The second is the serial line
 * that a user connects to, and it repeats the console, as a board with one UART would. */
#include "malta.h"

#define CONSOLE 0x3F8
#define LINE 0x2F8
#define DATA 0
#define INTERRUPT_ENABLE 1
#define FIFO_CONTROL 2
#define LINE_CONTROL 3
#define LINE_STATUS 5
#define DIVISOR_LATCH 0x80
#define EIGHT_BITS 0x03
#define FIFO_OF_14 0xC1
#define RECEIVED 0x01
#define HAS_ROOM 0x20
/* A peer that does not read must not stop the console. */
#define CONSOLE_TRIES 1000

static bool has_line;

void uart_init(void)
{
    has_line = true;
    port_write(LINE + LINE_CONTROL, DIVISOR_LATCH);
    port_write(LINE + DATA, 115200 / SERIAL_BAUD);
    port_write(LINE + INTERRUPT_ENABLE, 0);
    port_write(LINE + LINE_CONTROL, EIGHT_BITS);
    port_write(LINE + FIFO_CONTROL, FIFO_OF_14);
    port_write(LINE + INTERRUPT_ENABLE, RECEIVED);
}

static bool write_byte(uint32_t uart, uint8_t byte)
{
    if (!(port_read(uart + LINE_STATUS) & HAS_ROOM))
        return false;
    port_write(uart + DATA, byte);
    return true;
}

bool board_serial_read(uint8_t *byte)
{
    if (!(port_read(LINE + LINE_STATUS) & RECEIVED))
        return false;
    *byte = port_read(LINE + DATA);
    return true;
}

bool board_serial_write(uint8_t byte) { return write_byte(LINE, byte); }

void board_console_write(const char *text)
{
    for (; *text; text++) {
        for (unsigned tries = has_line ? CONSOLE_TRIES : 0; tries && !board_serial_write((uint8_t)*text);)
            tries--;
        while (!write_byte(CONSOLE, (uint8_t)*text))
            ;
    }
}
