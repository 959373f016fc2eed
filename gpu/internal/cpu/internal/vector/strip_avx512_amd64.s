#include "textflag.h"
#include "strip_amd64.h"

// AVX-512 kernels for a Strip, whose outputs fill four registers.

#define LANES 16
#define EACH(OP) OP(0, Z0); OP(1, Z1); OP(2, Z2); OP(3, Z3)
#define FIRST Z8
#define FIRSTHALF Y8
#define SECOND Z9
#define SCALE Z10
#define OFFSET Z11
#define INPUT1 Z12
#define INPUT2 Z13
#define TABLE Z14
#define SPARE Z15

#define NIBBLES(i) VMOVUPS (BX), SECOND; VPSRLD $(8*i), SECOND, FIRST; VPSRLD $4, FIRST, SECOND

// The low four bits of each lane choose from the sixteen values of the format.
#define U4VALUES VPERMPS TABLE, FIRST, FIRST; VPERMPS TABLE, SECOND, SECOND
#define FP4VALUES U4VALUES

TEXT ·avx512ExpandU4(SB), 0, $576-72
	VMOVUPS ·integerValues(SB), TABLE
	EXPAND(EXPANDTWO, EXPANDU4)

TEXT ·avx512MultiplyU4(SB), 0, $576-72
	VMOVUPS ·integerValues(SB), TABLE
	MULTIPLY(MULTIPLYTWO, MULTIPLYU4)

TEXT ·avx512ExpandFP4(SB), 0, $576-72
	VMOVUPS ·fp4Values(SB), TABLE
	EXPAND(EXPANDTWO, EXPANDFP4)

TEXT ·avx512MultiplyFP4(SB), 0, $576-72
	VMOVUPS ·fp4Values(SB), TABLE
	MULTIPLY(MULTIPLYTWO, MULTIPLYFP4)

TEXT ·avx512ExpandU8(SB), 0, $576-72
	EXPAND(EXPANDONE, EXPANDU8)

TEXT ·avx512MultiplyU8(SB), 0, $576-72
	MULTIPLY(MULTIPLYONE, MULTIPLYU8)

TEXT ·avx512ExpandFP8(SB), 0, $576-72
	EXPAND(EXPANDONE, EXPANDFP8)

TEXT ·avx512MultiplyFP8(SB), 0, $576-72
	MULTIPLY(MULTIPLYONE, MULTIPLYFP8)
