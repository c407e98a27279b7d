/* Takes the place of the port's own cpu.h, so that its drivers run natively against the fake chip. */
#pragma once

#include <stdint.h>

#define UNCACHED __attribute__((section("uncached")))
#define RETAINED __attribute__((section("retained")))

uint32_t sfr_read(uint32_t address);
void sfr_write(uint32_t address, uint32_t value);
uint32_t cpu_count(void);
static inline void cpu_barrier(void) {}
uint32_t cpu_physical(const volatile void *address);
const void *cpu_uncached(uint32_t physical);
_Noreturn void cpu_run(uint32_t physical);
_Noreturn void cpu_halt(void);
