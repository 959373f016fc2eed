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

// Register i has half i%2 of panel i/2.
#define NIBBLES(i) VMOVDQU (32*(i%2))(BX), FIRST; VPSRLD $(8*(i/2)), FIRST, FIRST; VPSRLD $4, FIRST, SECOND

#define U4VALUES VPAND TABLE, FIRST, FIRST; VPAND TABLE, SECOND, SECOND; VCVTDQ2PS FIRST, FIRST; VCVTDQ2PS SECOND, SECOND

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

// One row times int4 is bound by its instructions, so it has a kernel that shifts no panel
// into place. A mask leaves panel p's elements 256^p times too large, and its offsets and
// sums are kept as much too large, which changes no bit but their exponents. The masks take
// four registers, so the kernel goes over each chunk twice, for half of every panel.
#define WORDS1 Y11
#define WORDS2 Y14

// These are 256^p and 256^-p, for p from 1 to 3.
DATA raised<>+0(SB)/4, $0x43800000
DATA raised<>+4(SB)/4, $0x47800000
DATA raised<>+8(SB)/4, $0x4b800000
GLOBL raised<>(SB), RODATA|NOPTR, $12

DATA lowered<>+0(SB)/4, $0x3b800000
DATA lowered<>+4(SB)/4, $0x37800000
DATA lowered<>+8(SB)/4, $0x33800000
GLOBL lowered<>(SB), RODATA|NOPTR, $12

// TIMES multiplies the 16 floats of panel p, in an array at start(base), by factors[p-1].
#define TIMES(p, factors, start, base) \
	VBROADCASTSS factors+(4*p-4)(SB), SCALE;           \
	VMULPS       (start+64*p)(base), SCALE, FIRST;     \
	VMULPS       (start+64*p+32)(base), SCALE, SECOND; \
	VMOVUPS      FIRST, (start+64*p)(base);            \
	VMOVUPS      SECOND, (start+64*p+32)(base)

#define EACHPANEL(OP, half) OP((half), Y0, Y4); OP((2+half), Y1, Y5); OP((4+half), Y2, Y6); OP((6+half), Y3, Y7)
#define LOADHALF(i, sum, mask) LOADSUM(i, sum)
#define STOREHALF(i, sum, mask) STORESUM(i, sum)
#define MULTIPLYHALF(i, sum, mask) \
	VPAND       mask, WORDS1, FIRST;       \
	VPAND       mask, WORDS2, SECOND;      \
	VCVTDQ2PS   FIRST, FIRST;              \
	VCVTDQ2PS   SECOND, SECOND;            \
	VMOVUPS     SCALES(i), SCALE;          \
	VFMSUB213PS OFFSETS(i), SCALE, FIRST;  \
	VFMSUB213PS OFFSETS(i), SCALE, SECOND; \
	ADDTWO(sum)

// HALFCHUNK counts lines in AX. R9 is the next byte to prefetch, and R10 the line.
#define HALFCHUNK(half, line) \
	EACHPANEL(LOADHALF, half);           \
	XORQ         AX, AX;                 \
	MOVQ         BX, R10;                \
	PCALIGN      $32;                    \
line:                                    \
	PREFETCHT0   (R9);                   \
	VBROADCASTSS (SI)(AX*8), INPUT1;     \
	VBROADCASTSS 4(SI)(AX*8), INPUT2;    \
	VMOVDQU      (32*half)(R10), WORDS1; \
	VPSRLD       $4, WORDS1, WORDS2;     \
	EACHPANEL(MULTIPLYHALF, half);       \
	ADDQ         $32, R9;                \
	ADDQ         $64, R10;               \
	INCQ         AX;                     \
	CMPQ         AX, CX;                 \
	JNE          line;                   \
	EACHPANEL(STOREHALF, half)

TEXT ·avx2MultiplyU4(SB), 0, $576-72
	VPBROADCASTD lowNibble<>(SB), Y4
	VPSLLD       $8, Y4, Y5
	VPSLLD       $16, Y4, Y6
	VPSLLD       $24, Y4, Y7
	MOVQ         args_out+0(FP), DI
	EACHCHUNK
	TIMES(1, raised<>, 256, R8)
	TIMES(2, raised<>, 256, R8)
	TIMES(3, raised<>, 256, R8)
	LEAQ         AHEAD(BX), R9
	HALFCHUNK(0, firstHalves)
	HALFCHUNK(1, secondHalves)
	MOVQ         R10, BX
	LEAQ         (SI)(CX*8), SI
	TESTQ        DX, DX
	JNZ          chunk
	TIMES(1, lowered<>, 0, DI)
	TIMES(2, lowered<>, 0, DI)
	TIMES(3, lowered<>, 0, DI)
	VZEROUPPER
	RET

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
