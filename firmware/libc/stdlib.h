#pragma once

#include <stddef.h>

/* lwIP names it in code that the linker discards. */
int atoi(const char *text);
