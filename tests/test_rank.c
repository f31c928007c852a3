#include "support.h"

void add_rank_tests(void)
{
}
