/* lwIP's network interface and timers. */
#pragma once

#include "board.h"
#include "lwip/prot/ethernet.h"
#include "lwip/prot/ip4.h"

void net_init(void);

/* Takes an address, or asks DHCP for one. The console says when the board has it, and so is ready. */
void net_start(void);

/* Fills in the addresses that are in force. */
void net_read_addresses(struct activity *activity);

/* A frame from the wire, which the link may hold; and one on its way from the link to lwIP. */
void net_receive(const uint8_t *frame, size_t length);
void net_deliver(const uint8_t *frame, size_t length);

/* The IPv4 header of an Ethernet frame, or NULL. */
const struct ip_hdr *net_ip_header(const uint8_t *frame, size_t length);

uint64_t net_timers_due_ns(void);
void net_run_timers(uint64_t now_ns);

/* False if nothing could happen until a frame arrives. */
bool net_needs_timers(void);
