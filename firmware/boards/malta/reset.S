/* Where the processor starts when QEMU is given a flash file and no kernel. */
#define GT64120_AT_RESET 0xB4000000
#define GT64120 0xBBE00000
#define INTERNAL_SPACE 0x68
#define PCI_IO_LOW 0x48
#define PCI_IO_HIGH 0x50

    .section .reset, "ax"
    .globl reset
reset:
    b 1f
    .org 0x20 /* QEMU puts the board's revision at 0x10. */
/* Moves the system controller and PCI I/O to where malta.h has them. Each value is an address >> 21. */
1:  li $t0, GT64120_AT_RESET
    li $t1, 0xDF
    sw $t1, INTERNAL_SPACE($t0)
    li $t0, GT64120
    li $t1, 0xC0
    sw $t1, PCI_IO_LOW($t0)
    li $t1, 0x40
    sw $t1, PCI_IO_HIGH($t0)
    la $t0, data_start
    la $t1, data_end
    la $t2, data_image
2:  lw $t3, 0($t2)
    sw $t3, 0($t0)
    addiu $t0, 4
    addiu $t2, 4
    bltu $t0, $t1, 2b
    j _start
