#include "textflag.h"

TEXT ·shiftClock(SB), NOSPLIT, $0
	LEAQ ·shiftedClock(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET

// It is called as a C function, with the clock in DI and the timespec at SI.
TEXT ·shiftedClock(SB), NOSPLIT|NOFRAME, $0
	MOVL  $228, AX // clock_gettime
	SYSCALL
	CMPL  DI, $1   // CLOCK_REALTIME is 0, and CLOCK_MONOTONIC 1
	JHI   done
	MOVL  DI, DI
	MOVQ  ·shift(SB), CX
	MOVQ  (CX)(DI*8), CX
	ADDQ  CX, (SI)

done:
	RET
