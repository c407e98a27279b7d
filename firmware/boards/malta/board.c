/* QEMU's Malta board: start-up, the console and sleep. */
#include <string.h>

#include "malta.h"

#define GT_PCI0_CFGADDR (*(volatile uint32_t *)(GT64120 + 0xCF8))
#define GT_PCI0_CFGDATA (*(volatile uint32_t *)(GT64120 + 0xCFC))
#define PIIX4_SLOT 10
#define PIIX4_PIRQ_ROUTES 0x60
#define PIC_COMMAND 0x20
#define PIC_DATA 0x21
#define PIC_LEVEL_TRIGGERED 0x4D0
/* On the real clock a send lasts until the host's kernel has taken the packet. */
#define REAL_SEND_NS 125000

/* Malta has no entropy and no settings of its own, so the host loads this block beside the firmware. */
struct boot_block {
    uint32_t magic;
    uint8_t clock, settings;
    uint8_t seed[SEED_BYTES], key[PSK_BYTES];
    uint8_t address[4], netmask[4], gateway[4];
    uint8_t wiring;
};

void pci_config_write(unsigned slot, unsigned offset, uint32_t value)
{
    GT_PCI0_CFGADDR = 0x80000000u | slot << 11 | offset;
    GT_PCI0_CFGDATA = value;
}

/* Only the card's and the UART's lines are unmasked, and both as levels, so the i8259 never needs an acknowledge. */
static void route_interrupt(void)
{
    pci_config_write(PIIX4_SLOT, PIIX4_PIRQ_ROUTES, 0x01010101u * PCNET_IRQ);
    port_write(PIC_COMMAND, 0x11); /* ICW1 to ICW4: cascaded, vector 0, slave on line 2, 8086 mode. */
    port_write(PIC_DATA, 0x00);
    port_write(PIC_DATA, 0x04);
    port_write(PIC_DATA, 0x01);
    port_write(PIC_DATA, ~(1u << PCNET_IRQ | 1u << SERIAL_IRQ));
    port_write(PIC_LEVEL_TRIGGERED, 1u << PCNET_IRQ | 1u << SERIAL_IRQ);
}

const struct board_info *board_init(void)
{
    /* The addresses are those of QEMU's user network. */
    static struct board_info info = {
        .clock = CLOCK_REAL_SLIRP, .settings = {0, {10, 0, 2, 15}, {255, 255, 255, 0}, {10, 0, 2, 2}, {0}}};
    struct boot_block *boot = (struct boot_block *)(0x80000000u + BOOT_BLOCK_ADDRESS);
    if (boot->magic == BOOT_BLOCK_MAGIC) {
        info.clock = boot->clock;
        info.settings.flags = boot->settings;
        info.has_serial = boot->wiring & WIRING_SERIAL;
        memcpy(info.seed, boot->seed, SEED_BYTES);
        memcpy(info.settings.key, boot->key, PSK_BYTES);
        memcpy(info.settings.address, boot->address, 4);
        memcpy(info.settings.netmask, boot->netmask, 4);
        memcpy(info.settings.gateway, boot->gateway, 4);
    }
    info.send_ns = info.clock == CLOCK_VIRTUAL ? 0 : REAL_SEND_NS;
    info.tick_ps = clock_init(info.clock == CLOCK_VIRTUAL);
    route_interrupt();
    if (info.has_serial)
        uart_init();
    pcnet_init(info.mac);
    return &info;
}

void board_sleep_until(uint64_t deadline_ns)
{
    if (!clock_set_alarm(deadline_ns)) {
        board_wait_until(deadline_ns);
        return;
    }
    pcnet_arm_interrupt();
    if (!pcnet_has_frame())
        cpu_wait_for_interrupt();
    clock_clear_alarm();
}

void board_halt(void)
{
    clock_set_alarm(UINT64_MAX);
    port_write(PIC_DATA, 0xFF);
    for (;;)
        __asm__ volatile("wait");
}

static void put_hex(char *out, uint32_t value)
{
    for (unsigned digit = 8; digit--; value >>= 4)
        out[digit] = "0123456789abcdef"[value & 15];
}

void board_exception(uint32_t cause, uint32_t epc)
{
    static char why[] = "exception, Cause ........ at ........";
    put_hex(why + sizeof "exception, Cause", cause);
    put_hex(why + sizeof why - 9, epc);
    core_panic(why);
}
