/* The resident bootloader. It lies outside the flash that board.h reaches, so it cannot overwrite itself. */
#include "boot.h"
#include "store.h"
#include "update.h"

void boot_main(void)
{
    bool must_wait = board_boot_init();
    uint32_t program_bytes = must_wait ? 0 : update_program_bytes();
    if (program_bytes)
        board_start_program(STORE_PROGRAM, program_bytes);
    board_console_write(BANNER("bootloader"));
    board_console_write(must_wait ? CONSOLE_WAITING "it was asked to\n" : CONSOLE_WAITING "there is no whole image\n");
    for (uint8_t byte;; boot_receive(byte))
        while (!board_serial_read(&byte))
            board_serial_wait();
}
