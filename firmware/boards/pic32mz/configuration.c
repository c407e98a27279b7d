/* The configuration words, which the chip reads at reset. They go with the bootloader, so only a chip
 * programmer can change them. Each is written as the bits to clear from blank flash. */
#include <stdint.h>

#define FIELD(shift, bits, value) ((((1u << (bits)) - 1) & ~(uint32_t)(value)) << (shift))

#define FMIIEN_RMII FIELD(24, 1, 0)

/* 24 MHz from the kit's oscillator, / 3 * 50 / 2 = 200 MHz. The internal RC oscillator is no use for timing. */
#define FPLLIDIV_3 FIELD(0, 3, 3 - 1)
#define FPLLRNG_5_TO_10_MHZ FIELD(4, 3, 1)
#define FPLLICLK_PRIMARY FIELD(7, 1, 0)
#define FPLLMULT_50 FIELD(8, 7, 50 - 1)
#define FPLLODIV_2 FIELD(16, 3, 1)

#define FNOSC_PLL FIELD(0, 3, 1)
#define FSOSCEN_OFF FIELD(6, 1, 0)
#define IESO_OFF FIELD(7, 1, 0)
#define POSCMOD_EXTERNAL_CLOCK FIELD(8, 2, 0)
#define FCKSM_OFF FIELD(14, 2, 0) /* Better to stop than to fall back on the RC oscillator unnoticed. */
#define WDTPS_LONGEST FIELD(16, 5, 20)
#define FWDTEN_OFF FIELD(23, 1, 0)
#define DMTCNT_LONGEST FIELD(26, 5, 23)
#define FDMTEN_OFF FIELD(31, 1, 0)

/* Flash ECC stays off: with it, reading a word that a loss of power left half written would be a bus error. */
#define JTAGEN_OFF FIELD(2, 1, 0)
#define ICESEL_PAIR_2 FIELD(3, 2, 2)
#define TRCEN_OFF FIELD(5, 1, 0)

/* DEVCFG3 to DEVCFG0. */
__attribute__((section(".configuration"), used)) static const uint32_t words[] = {
    ~FMIIEN_RMII,
    ~(FPLLIDIV_3 | FPLLRNG_5_TO_10_MHZ | FPLLICLK_PRIMARY | FPLLMULT_50 | FPLLODIV_2),
    ~(FNOSC_PLL | FSOSCEN_OFF | IESO_OFF | POSCMOD_EXTERNAL_CLOCK | FCKSM_OFF | WDTPS_LONGEST | FWDTEN_OFF |
      DMTCNT_LONGEST | FDMTEN_OFF),
    ~(JTAGEN_OFF | ICESEL_PAIR_2 | TRCEN_OFF),
};
