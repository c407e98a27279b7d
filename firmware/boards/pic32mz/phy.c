/* The PHY, by the standard registers of IEEE 802.3, clause 22, so the kit's LAN8740 or another will do.
 *
 * It offers only 100 Mbit/s at full duplex. At half duplex collisions would move keys, and at 10 Mbit/s a
 * long frame would hold one back for a millisecond. The MAC therefore never has to follow the link. */
#include "pic32mz.h"

#define EMAC1MCFG 0xBF882280u
#define EMAC1MCMD 0xBF882290u
#define EMAC1MADR 0xBF8822A0u
#define EMAC1MWTD 0xBF8822B0u
#define EMAC1MRDD 0xBF8822C0u
#define EMAC1MIND 0xBF8822D0u

#define MCFG_RESETMGMT 0x8000
#define MCFG_DIVIDE_BY_50 0x0028 /* The management clock may be 2.5 MHz at most. */
#define MCMD_READ 0x0001
#define MIND_BUSY 0x0001
#define PHY_ADDRESS 0

#define CONTROL 0
#define STATUS 1
#define IDENTIFIER 2
#define ADVERTISEMENT 4
#define PARTNER 5
#define CONTROL_RESET 0x8000
#define CONTROL_NEGOTIATE 0x1200 /* Enable, and restart. */
#define STATUS_UP 0x0024         /* Negotiation is complete, and there is a link. */
#define ABILITY_100_FULL 0x0100
#define ABILITY_IEEE_802_3 0x0001

#define BUSY_DELAY_NS 1000 /* The busy bit rises a few cycles after the command. */
#define CYCLE_PATIENCE_NS 1000000u
#define RESET_PATIENCE_NS 500000000u
#define LINK_PATIENCE_NS 3000000000u
#define POLL_NS 1000000u

static void finish_cycle(void)
{
    clock_pause(BUSY_DELAY_NS);
    clock_await(EMAC1MIND, MIND_BUSY, 0, CYCLE_PATIENCE_NS);
}

static uint32_t phy_read(unsigned number)
{
    sfr_write(EMAC1MADR, PHY_ADDRESS << 8 | number);
    sfr_write(EMAC1MCMD, MCMD_READ);
    finish_cycle();
    sfr_write(EMAC1MCMD, 0);
    return sfr_read(EMAC1MRDD) & 0xFFFF;
}

static void phy_write(unsigned number, uint32_t value)
{
    sfr_write(EMAC1MADR, PHY_ADDRESS << 8 | number);
    sfr_write(EMAC1MWTD, value);
    finish_cycle();
}

static bool phy_await(unsigned number, uint32_t mask, uint32_t value, uint32_t patience_ns)
{
    for (uint64_t give_up_ns = board_now_ns() + patience_ns; (phy_read(number) & mask) != value; clock_pause(POLL_NS))
        if (board_now_ns() > give_up_ns)
            return false;
    return true;
}

const char *phy_init(void)
{
    sfr_write(EMAC1MCFG, MCFG_RESETMGMT);
    sfr_write(EMAC1MCFG, MCFG_DIVIDE_BY_50);
    phy_write(CONTROL, CONTROL_RESET);
    if (!phy_await(CONTROL, CONTROL_RESET, 0, RESET_PATIENCE_NS) || !phy_read(IDENTIFIER))
        return "ksreplay ethernet: no PHY answers; is its daughter board seated?\n";
    phy_write(ADVERTISEMENT, ABILITY_100_FULL | ABILITY_IEEE_802_3);
    phy_write(CONTROL, CONTROL_NEGOTIATE);
    if (!phy_await(STATUS, STATUS_UP, STATUS_UP, LINK_PATIENCE_NS))
        return "ksreplay ethernet: no link yet\n";
    if (!(phy_read(PARTNER) & ABILITY_100_FULL))
        return "ksreplay ethernet: the other end does not negotiate full duplex, so timings will be wrong\n";
    return "ksreplay ethernet: 100 Mbit/s, full duplex\n";
}
