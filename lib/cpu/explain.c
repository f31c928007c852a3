/* SHAP values. */
#include "cpu/cpu.h"

void pgb_cpu_explain_ops(struct pgb_backend_ops *ops)
{
}
