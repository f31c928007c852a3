/* pageboost: gradient-boosted trees for data larger than GPU memory.
 *
 * A job is four steps: fill a pgb_params, open a pgb_data, call pgb_train, save the pgb_model.
 *
 * Failure. A call that can fail returns a pgb_status and, if `error` is not NULL, writes the cause
 * and a remedy there. It then leaves its handle argument NULL and any output file as it was. The
 * library never exits, prints unasked, or changes the locale or a signal handler. The locale
 * changes no number that it reads or writes.
 *
 * Ownership. A handle is released by its own *_free, which accepts NULL. Parameters are read during
 * the call that takes them and may be freed after it. No other pointer may be NULL unless its call
 * says so.
 *
 * Threads. The library has no global state, so handles are independent, and may move between
 * threads. Calls that take a handle as const may run on it in any number of threads at once; any
 * other call needs it alone. So threads may share parameters, data and a model, each with a trainer
 * or a predictor of its own. Budgets are for each of those, not for the process. A callback runs on
 * the thread that called the library.
 *
 * Growth. Later releases add calls, parameters, enumerators and fields, and break none. A struct
 * that starts with `size` may gain fields: zero it and set `size` to its sizeof before the call,
 * and the library touches no more than that.
 */
#ifndef PAGEBOOST_H
#define PAGEBOOST_H

#include "base.h"
#include "data.h"
#include "model.h"
#include "packer.h"
#include "params.h"
#include "predict.h"
#include "preflight.h"
#include "team.h"
#include "train.h"

#endif
