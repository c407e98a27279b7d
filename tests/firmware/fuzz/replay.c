/* Stands in for libFuzzer: runs the inputs on standard input, each after its length in two bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "bytes.h"
#include "fuzz.h"

int main(void)
{
    for (uint8_t head[2]; fread(head, sizeof head, 1, stdin);) {
        uint8_t *input = malloc(get_u16(head));
        LLVMFuzzerTestOneInput(input, fread(input, 1, get_u16(head), stdin));
        free(input);
    }
    printf("%lu %lu %lu %lu\n", reached.requests, reached.records, reached.images, reached.settings);
}
