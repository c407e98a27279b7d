/* What lwIP asks of the compiler and the platform. */
#pragma once

#include <stddef.h>

#define LWIP_NO_INTTYPES_H 1
#define LWIP_NO_CTYPE_H 1
#define LWIP_NO_UNISTD_H (!__STDC_HOSTED__) /* Tests build the core for a system that has it. */

_Noreturn void core_panic(const char *why);

#define LWIP_PLATFORM_ASSERT(message) core_panic(message)
#define LWIP_PLATFORM_DIAG(arguments)
#define lwip_htons(value) __builtin_bswap16(value)
#define lwip_htonl(value) __builtin_bswap32(value)
