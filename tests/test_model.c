#include "support.h"

void add_model_tests(void)
{
}
