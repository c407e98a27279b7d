#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);
void fuzz_bootloader(const uint8_t *data, size_t length);

/* How often the deepest paths were reached, so that a test can tell that its inputs got there. */
extern struct reached {
    unsigned long requests, records, images, settings;
} reached;
