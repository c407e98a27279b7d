#include "serial.h"

#include <string.h>

static void drop(struct serial *serial, size_t length)
{
    serial->input_bytes -= length;
    memmove(serial->input, serial->input + length, serial->input_bytes);
}

bool serial_receive(struct serial *serial, uint8_t byte, struct command *command)
{
    if (serial->served_bytes)
        drop(serial, serial->served_bytes);
    serial->served_bytes = 0;
    if (serial->input_bytes == serial->capacity) { /* No command can have begun in the first half. */
        serial->junk_bytes += serial->capacity / 2;
        drop(serial, serial->capacity / 2);
    }
    serial->input[serial->input_bytes++] = byte;
    if (byte != EOH)
        return false;
    struct frame frame;
    bool found = frame_scan(serial->input, serial->input_bytes, false, &frame, &serial->served_bytes) &&
                 command_get(&frame, command);
    serial->junk_bytes += serial->served_bytes - (found ? frame_bytes(&frame) : 0);
    return found;
}

uint8_t *serial_payload(struct serial *serial) { return serial->output + FRAME_HEAD_BYTES + TAG_BYTES + 1; }

void serial_answer(struct serial *serial, const struct command *command, uint8_t status, uint8_t *payload_end)
{
    command_put_status(serial->output + FRAME_HEAD_BYTES, command, status);
    serial->output_bytes = frame_close(serial->output, SERIAL_ANSWER, payload_end);
    serial->sent_bytes = 0;
}

bool serial_send_byte(struct serial *serial)
{
    bool sent = board_serial_write(serial->output[serial->sent_bytes]);
    serial->sent_bytes += sent;
    return sent;
}
