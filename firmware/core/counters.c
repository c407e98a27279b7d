#include "counters.h"

#include <string.h>

#include "lwip/memp.h"
#include "lwip/stats.h"
#include "schedule.h"

uint64_t counters[COUNTERS];
uint32_t counters_in_use[POOLS];

static struct pool_use lwip_pool(memp_t pool) { return (struct pool_use){memp_pools[pool]->stats->used, memp_pools[pool]->num}; }

void counters_read(struct activity *activity)
{
    struct pool_use *pools = activity->pools;
    pools[POOL_FLOWS] = (struct pool_use){counters_in_use[POOL_FLOWS], BOARD_FLOWS};
    pools[POOL_ROWS] = (struct pool_use){counters_in_use[POOL_ROWS], BOARD_FLOWS};
    pools[POOL_KEYS] = (struct pool_use){counters_in_use[POOL_KEYS], BOARD_KEYS};
    pools[POOL_SMALL_BUFFERS] = lwip_pool(MEMP_POOL_FIRST);
    pools[POOL_LARGE_BUFFERS] = lwip_pool(MEMP_POOL_LAST);
    pools[POOL_TCP_PCBS] = lwip_pool(MEMP_TCP_PCB);
    pools[POOL_TCP_SEGMENTS] = lwip_pool(MEMP_TCP_SEG);
    pools[POOL_EVENTS] = (struct pool_use){schedule.wire.count + schedule.stack.count + schedule.slack.count, QUEUE_CAPACITY};
    pools[POOL_BOOKINGS] = (struct pool_use){counters_in_use[POOL_BOOKINGS], BOARD_KEYS};
    memcpy(activity->counters, counters, sizeof counters);
}
