/* The pools behind mem_malloc(). lwIP includes this file several times. */
LWIP_MALLOC_MEMPOOL_START
LWIP_MALLOC_MEMPOOL(BOARD_SMALL_BUFFERS, 160) /* A key or an ACK, in lwIP or held in the link. */
LWIP_MALLOC_MEMPOOL(BOARD_LARGE_BUFFERS, 1600)
LWIP_MALLOC_MEMPOOL_END
