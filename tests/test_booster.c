#include "support.h"

void add_booster_tests(void)
{
}
