/* The application runs where the bootloader stores it, after three sectors of settings and header. */
ENTRY(_start)
program_main = core_main;

MEMORY
{
    flash : ORIGIN = 0x9D00C000, LENGTH = 1M - 48K
}

INCLUDE sections.ld
