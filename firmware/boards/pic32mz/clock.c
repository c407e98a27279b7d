/* Time from CP0 Count, which wraps every 42.9 s. */
#include "pic32mz.h"

static uint32_t last_count;
static uint64_t ticks;

void clock_init(void) { last_count = cpu_count(); }

uint64_t board_now_ns(void)
{
    uint32_t count = cpu_count();
    ticks += count - last_count;
    last_count = count;
    return ticks * TICK_NS;
}

void board_spin_until(uint64_t deadline_ns)
{
    while (board_now_ns() < deadline_ns)
        ;
}

void clock_pause(uint32_t span_ns) { board_spin_until(board_now_ns() + span_ns); }

bool clock_await(uint32_t address, uint32_t mask, uint32_t value, uint32_t patience_ns)
{
    for (uint64_t give_up_ns = board_now_ns() + patience_ns; (sfr_read(address) & mask) != value;)
        if (board_now_ns() > give_up_ns)
            return false;
    return true;
}
