/* The Ethernet controller with its DMA, and a PHY. PHY=absent, unplugged or half changes the link. */
#include <cpu.h>
#include <string.h>

#include "chip.h"

enum { CON1 = 0x82000, CON2 = 0x82010, TXST = 0x82020, RXST = 0x82030, RXFC = 0x820A0, STAT = 0x820E0 };
enum { CFG1 = 0x82200, CFG2 = 0x82210, IPGT = 0x82220, IPGR = 0x82230, MAXF = 0x82250, SUPP = 0x82260, MCFG = 0x82280 };
enum { MCMD = 0x82290, MADR = 0x822A0, MWTD = 0x822B0, MRDD = 0x822C0, MIND = 0x822D0, SA0 = 0x82300 };
enum { ON = BIT(15), TXRTS = BIT(9), RXEN = BIT(8), BUFCDEC = BIT(0), NPV = BIT(8), EOWN = BIT(7) };
#define WHOLE (BIT(31) | BIT(30))

extern uint8_t __start_uncached[], __stop_uncached[];
static const uint8_t station[6] = {0x02, 0x11, 0x22, 0x33, 0x44, 0x55};
static uint64_t management_done_ns, link_up_ns = UINT64_MAX, reset_done_ns, sent_ns;
static uint32_t advertisement, buffer_count, *sending;
static bool is_stalled;

/* DMA sees only uncached RAM as the processor does. */
static void *memory(uint32_t physical, size_t length)
{
    REQUIRE(physical + length <= (size_t)(__stop_uncached - __start_uncached));
    return __start_uncached + physical;
}

uint32_t cpu_physical(const volatile void *address) { return (uint32_t)((uintptr_t)address - (uintptr_t)__start_uncached); }

static uint32_t next_descriptor(uint32_t physical)
{
    const uint32_t *descriptor = memory(physical, 20);
    return descriptor[0] & NPV ? descriptor[4] : physical + 16;
}

void ethernet_reset(void)
{
    memset(__start_uncached, 0xA5, (size_t)(__stop_uncached - __start_uncached));
    *sfr(CFG1) = 0x800D;
    for (unsigned word = 0; word < 3; word++)
        *sfr(SA0 + 0x10 * (2 - word)) = station[2 * word] | (uint32_t)station[2 * word + 1] << 8;
}

static void check_mac(void)
{
    REQUIRE(*sfr(CON1) & ON && *sfr(CFG1) == 1 && *sfr(SUPP) == BIT(8) && *sfr(CFG2) & 1 && *sfr(IPGT) == 0x15);
    REQUIRE(pin_is_digital('J', 8) && pin_is_digital('J', 9) && pin_is_digital('J', 11));
    REQUIRE(pin_is_digital('H', 4) && pin_is_digital('H', 5));
}

void ethernet_feed(const uint8_t *frame, size_t length)
{
    uint32_t filter = frame[0] == 0xFF ? BIT(0) : frame[0] & 1 ? BIT(1) : !memcmp(frame, station, 6) ? BIT(3) : BIT(2);
    if (!(*sfr(CON1) & RXEN) || !(*sfr(RXFC) & filter) || now_ns < link_up_ns || is_stalled)
        return;
    check_mac();
    REQUIRE(*sfr(RXFC) & BIT(6)); /* Or frames with a bad CRC would come in too. */
    size_t left = (length < 60 ? 60 : length) + 4, room = *sfr(CON2) & 0x7F0;
    for (uint32_t start = BIT(31); left; start = 0) {
        uint32_t *descriptor = memory(*sfr(RXST), 16);
        if ((is_stalled = !(descriptor[0] & EOWN)))
            return;
        size_t bytes = left < room ? left : room, data_bytes = length < bytes ? length : bytes;
        memcpy(memset(memory(descriptor[1], bytes), 0xEE, bytes), frame, data_bytes);
        frame += data_bytes, length -= data_bytes, left -= bytes;
        descriptor[0] = (descriptor[0] & NPV) | start | (left ? 0 : BIT(30)) | (uint32_t)bytes << 16;
        *sfr(RXST) = next_descriptor(*sfr(RXST));
        REQUIRE(++buffer_count < 256);
    }
}

static void transmit(void)
{
    check_mac();
    sending = memory(*sfr(TXST), 16);
    size_t length = sending[0] >> 16 & 0x7FF;
    REQUIRE((sending[0] & (WHOLE | EOWN)) == (WHOLE | EOWN) && length + 4 <= *sfr(MAXF));
    REQUIRE((*sfr(CFG2) & 0x30) == 0x30); /* It pads, and adds the CRC. */
    *sfr(TXST) = next_descriptor(*sfr(TXST));
    REQUIRE(!(*(uint32_t *)memory(*sfr(TXST), 4) & EOWN));
    sent_ns = option_is("PHY", "absent") ? UINT64_MAX : now_ns + 80 * (length + 24);
    if (now_ns >= link_up_ns)
        report("frame", memory(sending[1], length), length);
}

static void advance(void)
{
    if (*sfr(CON1) & TXRTS && now_ns >= sent_ns) {
        sending[0] &= ~EOWN;
        *sfr(CON1) &= ~TXRTS;
    }
}

static uint32_t phy_register(unsigned number)
{
    bool is_up = now_ns >= link_up_ns;
    if (option_is("PHY", "absent"))
        return 0xFFFF;
    REQUIRE(number <= 2 || number == 5);
    uint32_t partner = !is_up ? 0 : option_is("PHY", "half") ? 0x0081 : 0x01E1;
    return (uint32_t[]){now_ns < reset_done_ns ? 0x8000 : 0x1000, 0x7809 | (is_up ? 0x24 : 0), 7, 0, 0, partner}[number];
}

static void manage(bool writes)
{
    unsigned number = *sfr(MADR);
    REQUIRE(now_ns >= management_done_ns && number < 32 && *sfr(MCFG) >= 0x20 && *sfr(MCFG) <= 0x28);
    REQUIRE(!(*sfr(CFG1) & BIT(15)) && (!writes || now_ns >= reset_done_ns || option_is("PHY", "absent")));
    management_done_ns = now_ns + 32000;
    if (!writes) {
        *sfr(MRDD) = phy_register(number);
    } else if (number == 4) {
        advertisement = *sfr(MWTD);
    } else if (number == 0 && *sfr(MWTD) & 0x8000) {
        reset_done_ns = now_ns + 500000;
    } else {
        REQUIRE(number == 0 && *sfr(MWTD) == 0x1200 && advertisement == 0x0101);
        link_up_ns = option_is("PHY", "unplugged") ? UINT64_MAX : now_ns + 5000000;
    }
}

static bool read(uint32_t offset, uint32_t *value)
{
    if (offset == MIND)
        *value = now_ns < management_done_ns;
    REQUIRE(offset != MRDD || now_ns >= management_done_ns);
    return offset == CON1 || offset == STAT || offset == MIND || offset == MRDD || (offset >= SA0 && offset <= SA0 + 0x20);
}

static bool written(uint32_t offset, uint32_t old)
{
    uint32_t risen = *sfr(offset) & ~old;
    REQUIRE(offset == CON1 || *sfr(CON1) & ON);
    REQUIRE(offset != TXST || !(*sfr(CON1) & TXRTS));
    REQUIRE((offset != RXST && offset != CON2 && offset != RXFC) || !(*sfr(CON1) & RXEN));
    if (offset == CON1 && risen & BUFCDEC) {
        REQUIRE(buffer_count--);
        *sfr(CON1) &= ~BUFCDEC;
        is_stalled = false;
    }
    if (offset == CON1 && risen & TXRTS)
        transmit();
    if (offset == MWTD || (offset == MCMD && risen & 1))
        manage(offset == MWTD);
    return offset <= RXST || offset == RXFC || (offset >= CFG1 && offset <= MWTD);
}

const struct part ethernet = {CON1, CON1 + 0xFFF, read, written, advance};
