/* The processor's side of the fake chip, and its test's. Each access takes a step of time. When the time that
 * the test allowed is up, the chip prints "paused" and reads orders: "serial HEX", "frame HEX" and, last,
 * "run NANOSECONDS STEP". */
#include "chip.h"

#include <cpu.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

enum { SYSKEY = 0x30, RSWRST = 0x1250, U2RXR = 0x1470, RPB14R = 0x1578, PORTS = 0x60000, PORTB = 0x60120 };
enum { CNPUB = 0x60150, PRECON = 0xE0000, RNGCON = 0xE6004, RNGSEED1 = 0xE6018, RNGSEED2 = 0xE601C, RNGCNT = 0xE6020 };

extern uint32_t __start_retained[];
uint64_t now_ns;
static uint64_t pause_ns, step_ns, random_since_ns;
static unsigned keys_given;
static const struct part *const parts[] = {&uart, &nvm, &ethernet};

uint32_t *sfr(uint32_t offset)
{
    static uint32_t registers[0x100000 / 4];
    return &registers[offset / 4];
}

static const char port_names[] = "ABCDEFGHJK";
static uint32_t *ansel(char port) { return sfr(PORTS + 0x100 * (uint32_t)(strchr(port_names, port) - port_names)); }
bool pin_is_digital(char port, unsigned pin) { return !(*ansel(port) & BIT(pin)); }
bool option_is(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }
unsigned long option(const char *name) { return getenv(name) ? strtoul(getenv(name), NULL, 0) : 0; }

void report(const char *what, const uint8_t *data, size_t length)
{
    printf("%s %" PRIu64 " ", what, now_ns);
    while (length--)
        printf("%02x", *data++);
    putchar('\n');
}

void finish(const char *why)
{
    printf("ended %" PRIu32 " %s\n", *__start_retained, why);
    exit(0);
}

static void take_orders(void)
{
    static char line[16384];
    static uint8_t data[sizeof line / 2];
    report("paused", NULL, 0);
    fflush(stdout);
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "run %" SCNu64 " %" SCNu64, &pause_ns, &step_ns) == 2) {
            pause_ns += now_ns;
            return;
        }
        size_t length = 0;
        for (const char *hex = strchr(line, ' ') + 1; *hex != '\n'; hex += 2)
            data[length++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
        (*line == 's' ? uart_feed : ethernet_feed)(data, length);
    }
    exit(0);
}

static void step(void)
{
    if (now_ns >= pause_ns)
        take_orders();
    now_ns += step_ns;
    for (unsigned i = 0; i < sizeof parts / sizeof *parts; i++)
        parts[i]->advance();
}

uint32_t cpu_count(void)
{
    static uint32_t first;
    if (!now_ns)
        first = (uint32_t)option("COUNT");
    step();
    return first + (uint32_t)(now_ns / 10);
}

static const struct part *begin_access(uint32_t address)
{
    REQUIRE(address >> 20 == 0xBF8 && address % 4 == 0);
    step();
    nvm_note_access(address & 0xFFFFF);
    for (unsigned i = 0; i < sizeof parts / sizeof *parts; i++)
        if ((address & 0xFFFFF) >= parts[i]->first && (address & 0xFFFFF) <= parts[i]->last)
            return parts[i];
    return NULL;
}

static uint32_t random_bits(void)
{
    uint64_t bits = *sfr(RNGCON) & BIT(8) && !option_is("RNG", "dead") ? (now_ns - random_since_ns) / 50 : 0;
    return bits < 64 ? (uint32_t)bits : 64;
}

uint32_t sfr_read(uint32_t address)
{
    const struct part *part = begin_access(address);
    uint32_t offset = address & 0xFFFFF, value = *sfr(offset);
    if (part) {
        REQUIRE(part->read(offset, &value));
        return value;
    }
    if (offset == PORTB) /* An analogue pin reads 0, and so may one that floats. */
        return pin_is_digital('B', 12) && *sfr(CNPUB) & BIT(12) && !option("BUTTON") ? BIT(12) : 0;
    if (offset == RNGCNT)
        return random_bits();
    if (offset == RSWRST && value)
        finish("reset");
    REQUIRE((offset == RNGSEED1 || offset == RNGSEED2) && random_bits() == 64);
    if (offset == RNGSEED1)
        random_since_ns = now_ns;
    return option_is("RNG", "stuck") ? offset : (uint32_t)rand();
}

void sfr_write(uint32_t address, uint32_t value)
{
    const struct part *part = begin_access(address);
    uint32_t offset = address & 0xFFFFF;
    bool is_plain = offset == RNGCON || offset == RPB14R; /* These have no CLR, SET and INV. */
    unsigned how = is_plain ? 0 : offset / 4 % 4;
    offset -= 4 * how;
    uint32_t old = *sfr(offset);
    *sfr(offset) = (uint32_t[]){value, old & ~value, old | value, old ^ value}[how];
    if (part)
        REQUIRE(part->written(offset, old));
    else if (offset == SYSKEY)
        keys_given = value == 0xAA996655 ? 1 : keys_given == 1 && value == 0x556699AA ? 2 : 0;
    else if (offset == RSWRST)
        REQUIRE(keys_given == 2);
    else if (offset == PRECON)
        REQUIRE((*sfr(PRECON) & 7) >= 2); /* Wait states at 200 MHz. */
    else if (offset == RNGCON)
        random_since_ns = now_ns;
    else
        REQUIRE(offset == U2RXR || offset == RPB14R || offset == CNPUB || (offset >> 12 == 0x60 && !(offset & 0xFF)));
}

void cpu_run(uint32_t physical)
{
    REQUIRE(physical == 0x1D00C000);
    core_main();
}

void cpu_halt(void) { finish("halt"); }

int main(int count, char **arguments)
{
    REQUIRE(count == 2);
    *__start_retained = (uint32_t)option("RETAINED");
    for (const char *port = port_names; *port; port++)
        *ansel(*port) = 0xFFFF;
    nvm_open(arguments[1]);
    ethernet_reset();
    boot_main();
}
