ENTRY(_start)

SECTIONS
{
    . = 0x80100000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    /* QEMU makes writes to a page that holds code slow. */
    . = ALIGN(4096);
    .data : { *(.data .data.*) }
    .bss (NOLOAD) : ALIGN(16)
    {
        bss_start = .;
        *(.bss .bss.* COMMON)
        . = ALIGN(16);
        bss_end = .;
        . += 32K;
        stack_top = .;
    }
    /DISCARD/ : { *(.MIPS.abiflags .reginfo .note.* .comment .eh_frame) }
}

ASSERT(stack_top <= 0x81F00000, "the firmware reaches the boot block")
