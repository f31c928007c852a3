#include "support.h"

void add_layout_tests(void)
{
}
