/* Stands in for cuda/ in a build without nvcc. */
#include "backend/survey.h"

struct pgb_backend *pgb_cuda_open(int device, struct pgb_survey *survey)
{
    *survey = (struct pgb_survey){.device = device};
    return NULL;
}
