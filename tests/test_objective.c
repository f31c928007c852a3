#include "support.h"

void add_objective_tests(void)
{
}
