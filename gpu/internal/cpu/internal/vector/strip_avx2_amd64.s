#include "textflag.h"
#include "strip_amd64.h"

// AVX2 kernels for a Strip, whose outputs fill eight registers.

#define LANES 8
#define EACH(OP) OP(0, Y0); OP(1, Y1); OP(2, Y2); OP(3, Y3); OP(4, Y4); OP(5, Y5); OP(6, Y6); OP(7, Y7)
#define FIRST Y8
#define FIRSTHALF X8
#define SECOND Y9
#define SCALE Y10
#define OFFSET Y11
#define INPUT1 Y12
#define INPUT2 Y13
#define TABLE Y14
#define SPARE Y15

#define U4VALUES VPAND TABLE, FIRST, FIRST; VCVTDQ2PS FIRST, FIRST; VCVTDQ2PS SECOND, SECOND

// An FP4's low three bits choose its magnitude. Its four bits then go to the top of the
// float, where the highest is the sign. The table is made so that the other three cancel.
#define FP4VALUE(bits) VPERMPS TABLE, bits, SPARE; VPSLLD $28, bits, bits; VPXOR SPARE, bits, bits
#define FP4VALUES FP4VALUE(FIRST); FP4VALUE(SECOND)

// Entry i is the float32 of magnitude i, with i<<28 flipped.
DATA magnitudes<>+0(SB)/4, $0x00000000
DATA magnitudes<>+4(SB)/4, $0x2f000000
DATA magnitudes<>+8(SB)/4, $0x1f800000
DATA magnitudes<>+12(SB)/4, $0x0fc00000
DATA magnitudes<>+16(SB)/4, $0x00000000
DATA magnitudes<>+20(SB)/4, $0x10400000
DATA magnitudes<>+24(SB)/4, $0x20800000
DATA magnitudes<>+28(SB)/4, $0x30c00000
GLOBL magnitudes<>(SB), RODATA|NOPTR, $32

DATA lowNibble<>+0(SB)/4, $0x0000000f
GLOBL lowNibble<>(SB), RODATA|NOPTR, $4

TEXT ·avx2ExpandU4(SB), 0, $576-72
	VPBROADCASTD lowNibble<>(SB), TABLE
	EXPAND(EXPANDTWO, EXPANDU4)

TEXT ·avx2MultiplyU4(SB), 0, $576-72
	VPBROADCASTD lowNibble<>(SB), TABLE
	MULTIPLY(MULTIPLYTWO, MULTIPLYU4)

TEXT ·avx2ExpandFP4(SB), 0, $576-72
	VMOVUPS magnitudes<>(SB), TABLE
	EXPAND(EXPANDTWO, EXPANDFP4)

TEXT ·avx2MultiplyFP4(SB), 0, $576-72
	VMOVUPS magnitudes<>(SB), TABLE
	MULTIPLY(MULTIPLYTWO, MULTIPLYFP4)

TEXT ·avx2ExpandU8(SB), 0, $576-72
	EXPAND(EXPANDONE, EXPANDU8)

TEXT ·avx2MultiplyU8(SB), 0, $576-72
	MULTIPLY(MULTIPLYONE, MULTIPLYU8)

TEXT ·avx2ExpandFP8(SB), 0, $576-72
	EXPAND(EXPANDONE, EXPANDFP8)

TEXT ·avx2MultiplyFP8(SB), 0, $576-72
	MULTIPLY(MULTIPLYONE, MULTIPLYFP8)
