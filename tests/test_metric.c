#include "support.h"

void add_metric_tests(void)
{
}
