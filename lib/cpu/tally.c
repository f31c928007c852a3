/* The objective's counts. */
#include "cpu/cpu.h"

void pgb_cpu_tally_ops(struct pgb_backend_ops *ops)
{
}
