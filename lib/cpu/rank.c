/* Derivatives for ranking. */
#include "cpu/cpu.h"

void pgb_cpu_rank_ops(struct pgb_backend_ops *ops)
{
}
