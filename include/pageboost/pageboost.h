/* pageboost: gradient-boosted trees for data larger than GPU memory.
 *
 * A job is four steps: fill a pgb_params, open a pgb_data, call pgb_train, save the pgb_model. The
 * rules below hold for every call, unless the call's own comment says otherwise.
 *
 * Failure. A call that can fail returns a pgb_status and, if `error` is not NULL, writes the cause
 * and a remedy there. A failed call sets the handle that it would have created to NULL, and leaves
 * any output file unchanged. The library never exits, prints unasked, or changes the locale or a
 * signal handler. Numbers are read and written the same way in every locale. The thread's
 * current CUDA device and context are preserved, in callbacks too.
 *
 * Ownership. The caller owns each handle that a call creates, and releases it with the matching
 * *_free, which accepts NULL. Parameters are read during the call that takes them and may be freed
 * afterwards. Pointer arguments other than `error` must not be NULL.
 *
 * Threads. Handles are independent of one another, and may move between threads. Calls that take a
 * handle as const may run on it in any number of threads at once; any other call needs exclusive
 * use of the handle. So threads may share parameters, data and a model, each with its own trainer
 * or predictor. Memory budgets apply to each trainer or predictor, not to the process. Callbacks
 * run on the thread that called the library, except for a custom objective with several devices.
 *
 * Compatibility. Later releases add calls, parameters, enumerators and fields, and break none. A
 * struct that starts with `size` may gain fields: zero it and set `size` to its sizeof before the
 * call, and the library reads and writes only that many bytes. */
#ifndef PAGEBOOST_H
#define PAGEBOOST_H

#include "base.h"
#include "data.h"
#include "evaluate.h"
#include "model.h"
#include "packer.h"
#include "params.h"
#include "predict.h"
#include "preflight.h"
#include "team.h"
#include "train.h"

#endif
