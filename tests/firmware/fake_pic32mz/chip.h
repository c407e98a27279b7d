/* A PIC32MZ EF at the level of its registers. It shares no definition with the drivers, and it ends the
 * process when they break one of the chip's rules or touch a register that it does not know. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BIT(number) (1u << (number))
#define REQUIRE(rule) ((rule) ? (void)0 : finish("violation " #rule))

extern uint64_t now_ns;

/* A register's stored value, by its offset from 0xBF800000. */
uint32_t *sfr(uint32_t offset);
bool pin_is_digital(char port, unsigned pin);
/* The test's settings are environment variables. */
bool option_is(const char *name, const char *value);
unsigned long option(const char *name);
void report(const char *what, const uint8_t *data, size_t length);
_Noreturn void finish(const char *why);

/* A part owns a range of registers. `read` and `written` return false for one that it does not know. */
struct part {
    uint32_t first, last;
    bool (*read)(uint32_t offset, uint32_t *value);
    bool (*written)(uint32_t offset, uint32_t old);
    void (*advance)(void);
};
extern const struct part uart, nvm, ethernet;

void uart_feed(const uint8_t *data, size_t length);
void nvm_open(const char *path);
void nvm_note_access(uint32_t offset);
void ethernet_reset(void);
void ethernet_feed(const uint8_t *frame, size_t length);
