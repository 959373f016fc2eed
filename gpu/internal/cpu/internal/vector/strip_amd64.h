// The loop over a Strip, shared by both instruction sets and every format.
//
//	BX  the next byte of the strip    CX  lines left in this chunk
//	DI  the output                    DX  lines left after this chunk
//	SI  the next input                R8  this chunk's scales, as float32, and then its
//	                                      zeros times them, on the stack
//
// The file that includes this defines LANES, the float32 values in a register; EACH,
// which applies an operation to each register's worth of outputs and to its sum; the
// registers below; NIBBLES, which puts a line's two columns in the lowest four bits of FIRST
// and SECOND; and U4VALUES and FP4VALUES, which turn those bits into floats.
//
//	FIRST, SECOND    the weights of a line's two columns; FIRSTHALF is half of FIRST
//	SCALE, OFFSET    what a weight is multiplied by, and then lessened by
//	INPUT1, INPUT2   the inputs of those columns, or else the gain and the usual zero
//	TABLE, SPARE     the format's own

#define SCALES(i) (4*LANES*i)(R8)
#define OFFSETS(i) (256+4*LANES*i)(R8)

// AHEAD is how far the strip is prefetched. Tuned with BenchmarkLinear on a Skylake Xeon.
#define AHEAD 4096

DATA halfFields<>+0(SB)/8, $0xbf80bf80bf80bf80
DATA halfFields<>+8(SB)/8, $0xbf80bf80bf80bf80
DATA halfFields<>+16(SB)/8, $0xbf80bf80bf80bf80
DATA halfFields<>+24(SB)/8, $0xbf80bf80bf80bf80
GLOBL halfFields<>(SB), RODATA|NOPTR, $32

// WIDENFP8 moves each byte's fields to where a float16 has them.
#define WIDENFP8(i) \
	VPMOVSXBW (LANES*i)(BX), FIRSTHALF;               \
	VPSLLW    $7, FIRSTHALF, FIRSTHALF;               \
	VPAND     halfFields<>(SB), FIRSTHALF, FIRSTHALF; \
	VCVTPH2PS FIRSTHALF, FIRST

#define WIDENU8(i) VPMOVZXBD (LANES*i)(BX), FIRST; VCVTDQ2PS FIRST, FIRST

// The operations on a chunk's header.
#define KEEPSCALE(i) \
	VMULPS  INPUT1, FIRST, FIRST; \
	VMOVUPS FIRST, SCALES(i);     \
	VMULPS  INPUT2, FIRST, FIRST; \
	VMOVUPS FIRST, OFFSETS(i)
#define F32SCALE(i, sum) VMOVUPS (4*LANES*i)(BX), FIRST; KEEPSCALE(i)
#define BF16SCALE(i, sum) VPMOVZXWD (2*LANES*i)(BX), FIRST; VPSLLD $16, FIRST, FIRST; KEEPSCALE(i)
#define F16SCALE(i, sum) VCVTPH2PS (2*LANES*i)(BX), FIRST; KEEPSCALE(i)
#define FP8SCALE(i, sum) WIDENFP8(i); KEEPSCALE(i)
#define OWNZERO(i, sum) WIDENU8(i); VMULPS SCALES(i), FIRST, FIRST; VMOVUPS FIRST, OFFSETS(i)

// These leave the weights of a line in FIRST, and with four bits also in SECOND.
#define SCALEONE(i) VMOVUPS SCALES(i), SCALE; VMOVUPS OFFSETS(i), OFFSET; VFMSUB213PS OFFSET, SCALE, FIRST
#define SCALETWO(i) SCALEONE(i); VFMSUB213PS OFFSET, SCALE, SECOND
#define U4WEIGHTS(i) NIBBLES(i); U4VALUES; SCALETWO(i)
#define FP4WEIGHTS(i) NIBBLES(i); FP4VALUES; SCALETWO(i)
#define U8WEIGHTS(i) WIDENU8(i); SCALEONE(i)
#define FP8WEIGHTS(i) WIDENFP8(i); SCALEONE(i)

// An expanding kernel stores them.
#define STOREONE(i) VMOVUPS FIRST, (4*LANES*i)(DI)
#define STORETWO(i) STOREONE(i); VMOVUPS SECOND, (256+4*LANES*i)(DI)
#define EXPANDU4(i, sum) U4WEIGHTS(i); STORETWO(i)
#define EXPANDFP4(i, sum) FP4WEIGHTS(i); STORETWO(i)
#define EXPANDU8(i, sum) U8WEIGHTS(i); STOREONE(i)
#define EXPANDFP8(i, sum) FP8WEIGHTS(i); STOREONE(i)
#define EXPANDONE(OP) EACH(OP); ADDQ $256, DI
#define EXPANDTWO(OP) EACH(OP); ADDQ $512, DI

// A multiplying kernel adds their products to the sums, column by column.
#define ADDONE(sum) VFMADD231PS FIRST, INPUT1, sum
#define ADDTWO(sum) ADDONE(sum); VFMADD231PS SECOND, INPUT2, sum
#define MULTIPLYU4(i, sum) U4WEIGHTS(i); ADDTWO(sum)
#define MULTIPLYFP4(i, sum) FP4WEIGHTS(i); ADDTWO(sum)
#define MULTIPLYU8(i, sum) U8WEIGHTS(i); ADDONE(sum)
#define MULTIPLYFP8(i, sum) FP8WEIGHTS(i); ADDONE(sum)
#define MULTIPLYONE(OP) VBROADCASTSS (SI), INPUT1; EACH(OP); ADDQ $4, SI
#define MULTIPLYTWO(OP) VBROADCASTSS (SI), INPUT1; VBROADCASTSS 4(SI), INPUT2; EACH(OP); ADDQ $8, SI
#define LOADSUM(i, sum) VMOVUPS (4*LANES*i)(DI), sum
#define STORESUM(i, sum) VMOVUPS sum, (4*LANES*i)(DI)

// EACHCHUNK begins the loop over chunks: it reads a header, and leaves BX at the first line.
// The cases of the scales' format are as in ops.DType.
#define EACHCHUNK \
	MOVQ         args_x+8(FP), SI;            \
	MOVQ         args_data+16(FP), BX;        \
	MOVQ         args_lines+24(FP), DX;       \
	LEAQ         63(SP), R8;                  \
	ANDQ         $-64, R8;                    \
chunk:                                        \
	PREFETCHT0   AHEAD(BX);                   \
	PREFETCHT0   (AHEAD+64)(BX);              \
	VBROADCASTSS args_gain+68(FP), INPUT1;    \
	VBROADCASTSS args_zero+64(FP), INPUT2;    \
	MOVQ         args_scales+40(FP), AX;      \
	CMPQ         AX, $1;                      \
	JEQ          bfloat16;                    \
	JLT          float32;                     \
	CMPQ         AX, $2;                      \
	JEQ          float16;                     \
	EACH(FP8SCALE);                           \
	JMP          zeros;                       \
float32:                                      \
	PREFETCHT0   (AHEAD+128)(BX);             \
	PREFETCHT0   (AHEAD+192)(BX);             \
	EACH(F32SCALE);                           \
	JMP          zeros;                       \
float16:                                      \
	EACH(F16SCALE);                           \
	JMP          zeros;                       \
bfloat16:                                     \
	EACH(BF16SCALE);                          \
zeros:                                        \
	ADDQ         args_scalesBytes+48(FP), BX; \
	CMPQ         args_zerosFlag+56(FP), $0;   \
	JEQ          lines;                       \
	PREFETCHT0   AHEAD(BX);                   \
	EACH(OWNZERO);                            \
	ADDQ         $64, BX;                     \
lines:                                        \
	MOVQ         args_chunkLines+32(FP), CX;  \
	CMPQ         DX, CX;                      \
	CMOVQLT      DX, CX;                      \
	SUBQ         CX, DX

// CHUNKS applies LINE(OP) to every line.
#define CHUNKS(LINE, OP) \
	EACHCHUNK;              \
	PCALIGN      $32;       \
line:                       \
	PREFETCHT0   AHEAD(BX); \
	LINE(OP);               \
	ADDQ         $64, BX;   \
	DECQ         CX;        \
	JNZ          line;      \
	TESTQ        DX, DX;    \
	JNZ          chunk

// EXPAND and MULTIPLY are the bodies of the kernels. Each needs a frame of 576 bytes.
#define EXPAND(LINE, OP) \
	MOVQ args_out+0(FP), DI; \
	CHUNKS(LINE, OP);        \
	VZEROUPPER;              \
	RET

#define MULTIPLY(LINE, OP) \
	MOVQ args_out+0(FP), DI; \
	EACH(LOADSUM);           \
	CHUNKS(LINE, OP);        \
	EACH(STORESUM);          \
	VZEROUPPER;              \
	RET
