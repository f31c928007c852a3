/* Chooses and opens a back end, and copies data between it and the host. */
#include "backend/device.h"

#include <stdio.h>

#include "backend/probe.h"
#include "math/random.h"

/* Opens this process's GPU, or returns NULL. If the GPU was not named, and a machine has more
 * processes than GPUs, the processes share the GPUs round-robin. */
static struct pgb_backend *open_gpu(const struct pgb_params *params, struct pgb_gpu_probe *probe)
{
    const int wanted = pgb_params_gpu(params);
    struct pgb_backend *gpu = pgb_cuda_open(wanted, probe);
    const bool is_named = params->device >= 0 && params->device != PGB_DEVICE_ANY_GPU;
    if (!gpu && !is_named && probe->device_count > 0 && wanted >= probe->device_count)
        gpu = pgb_cuda_open(wanted % probe->device_count, probe);
    return gpu;
}

pgb_status pgb_device_open(const struct pgb_params *params, struct pgb_backend **backend,
                           pgb_error *error)
{
    struct pgb_diagnosis why = {0};
    if (params->device != PGB_DEVICE_CPU) {
        const bool required = params->device != PGB_DEVICE_AUTO;
        struct pgb_gpu_probe probe;
        *backend = open_gpu(params, &probe);
        if (*backend) {
            pgb_note_device(&params->log, *backend);
            return PGB_OK;
        }
        why = pgb_diagnose_gpu(&probe);
        if (required)
            return PGB_FAIL(error, PGB_ERROR_DEVICE, "no GPU: %s; %s, or pass @{device=cpu}",
                            why.cause, why.remedy);
        if (!why.absent)
            pgb_warn(
                &params->log,
                "the GPU cannot be used, so this runs on the CPU: %s; %s, or pass @{device=cpu}",
                why.cause, why.remedy);
    }
    PGB_TRY(pgb_cpu_open(pgb_params_threads(params), backend, error));
    pgb_note(&params->log, "device: cpu (%s)%s%s", (*backend)->description,
             why.absent ? ", because " : "", why.absent ? why.cause : "");
    if (params->gpu_memory)
        pgb_note(&params->log,
                 "@{gpu_memory} has no effect on the CPU; @{host_memory} is its budget");
    return PGB_OK;
}

struct pgb_backend *pgb_device_try_gpu(const struct pgb_params *params)
{
    struct pgb_gpu_probe probe;
    return params->device == PGB_DEVICE_CPU ? NULL : open_gpu(params, &probe);
}

pgb_status pgb_device_open_at(const void *address, struct pgb_backend **backend, pgb_error *error)
{
    const int gpu = pgb_cuda_locate(address);
    struct pgb_gpu_probe probe;
    *backend = pgb_cuda_open(gpu < 0 ? 0 : gpu, &probe);
    if (!*backend) {
        const struct pgb_diagnosis why = pgb_diagnose_gpu(&probe);
        return PGB_FAIL(error, PGB_ERROR_DEVICE,
                        "an array on a GPU cannot be read: %s; %s, or copy it to the host",
                        why.cause, why.remedy);
    }
    if (gpu >= 0)
        return PGB_OK;
    pgb_device_close(*backend);
    *backend = NULL;
    return PGB_FAIL(error, PGB_ERROR_USAGE,
                    "an array is not in a GPU's memory; give it as an array on the host");
}

uint64_t pgb_device_budget(const struct pgb_backend *backend, const struct pgb_params *params)
{
    return (params->gpu_memory ? params->gpu_memory : backend->free_bytes / 10 * 9) /
           params->gpu_sharers;
}

struct pgb_device_list pgb_list_devices(const struct pgb_params *params)
{
    struct pgb_device_list list = params->devices;
    if (list.has_all_gpus) {
        list.count = (uint32_t)pgb_min(pgb_cuda_count(), PGB_MAX_DEVICES);
        for (uint32_t i = 0; i < list.count; i++)
            list.items[i] = (int)i;
    }
    if (list.count > 1 && pgb_is_single_rank(params->comm))
        return list;
    return (struct pgb_device_list){.count = 1, .items = {params->device}};
}

struct pgb_params pgb_params_for_device(const struct pgb_params *params,
                                        const struct pgb_device_list *list, uint32_t index)
{
    struct pgb_params own = *params;
    if (list->count == 1)
        return own;
    own.comm = NULL;
    own.local_processes = 1;
    pgb_params_set_device(&own, list->items[index]);
    own.host_sharers = list->count;
    own.gpu_sharers = 0;
    for (uint32_t i = 0; i < list->count; i++)
        own.gpu_sharers += list->items[i] == own.device;
    return own;
}

enum {
    TEST_COPY_WORDS = 1024
};

static pgb_status test_copy(struct pgb_backend *to, void *to_memory, struct pgb_backend *from,
                            void *from_memory, pgb_error *error)
{
    uint64_t sent[TEST_COPY_WORDS];
    uint64_t received[TEST_COPY_WORDS];
    for (size_t i = 0; i < TEST_COPY_WORDS; i++)
        sent[i] = pgb_random(0, i);
    pgb_device_send(from, from_memory, sent, sizeof sent);
    PGB_TRY(from->ops.finish(from, PGB_COMPUTE, error));
    to->ops.zero(to, to_memory, sizeof sent);
    to->ops.copy(to, PGB_COMPUTE, to_memory, from_memory, sizeof sent);
    PGB_TRY(pgb_device_fetch(to, received, to_memory, sizeof received, error));
    if (memcmp(sent, received, sizeof sent) == 0)
        return PGB_OK;
    return PGB_FAIL(error, PGB_ERROR_DEVICE,
                    "a copy from %s to %s arrived damaged; turn off the IOMMU and PCIe access "
                    "control (ACS), or start a process for each GPU",
                    from->name, to->name);
}

pgb_status pgb_device_connect(struct pgb_backend *to, struct pgb_backend *from, pgb_error *error)
{
    if (to->ops.enable_peer_access)
        to->ops.enable_peer_access(to, from);
    const uint64_t bytes = TEST_COPY_WORDS * sizeof(uint64_t);
    void *to_memory = NULL;
    void *from_memory = NULL;
    pgb_status status = to->ops.allocate(to, bytes, &to_memory, error);
    if (status == PGB_OK)
        status = from->ops.allocate(from, bytes, &from_memory, error);
    if (status == PGB_OK)
        status = test_copy(to, to_memory, from, from_memory, error);
    if (to_memory)
        to->ops.release(to, to_memory);
    if (from_memory)
        from->ops.release(from, from_memory);
    return status;
}

void pgb_note_device(const struct pgb_log *log, const struct pgb_backend *backend)
{
    pgb_note(log, "device: %s (%s)", backend->name, backend->description);
}

/* A kernel that reads a bad address ends all CUDA work in the process, the caller's too. */
static pgb_status check_array(const struct pgb_backend *backend, const pgb_array *array,
                              uint64_t rows, uint32_t feature, pgb_error *error)
{
    const void *last = pgb_array_place(array, rows - 1);
    const uintptr_t steps = rows > 1 ? (uintptr_t)array->stride : 0;
    if (((uintptr_t)array->values | steps) % pgb_element_bytes(array->type))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "feature %u is on a GPU, and is not aligned to its type; give a copy",
                        feature);
    if (pgb_cuda_locate(last) != backend->gpu_number ||
        (array->validity && pgb_cuda_locate(array->validity) != backend->gpu_number))
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "feature %u is not in the memory of %s; put all the data on that GPU",
                        feature, backend->name);
    return PGB_OK;
}

pgb_status pgb_device_accept_batch(struct pgb_backend *backend, const pgb_row_batch *rows,
                                   uint32_t features, pgb_error *error)
{
    for (uint32_t feature = 0; feature < features; feature++)
        PGB_TRY(check_array(backend, &rows->features[feature], rows->rows, feature, error));
    backend->ops.fetch_array(backend, rows->features, 0, rows->stream, NULL);
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}

static void close_dry_run(struct pgb_backend *self)
{
    free(self);
}

static pgb_status finish_dry_run(struct pgb_backend *self, enum pgb_queue queue, pgb_error *error)
{
    return PGB_OK;
}

pgb_status pgb_device_open_dry_run(const struct pgb_params *params, struct pgb_backend **backend,
                                   pgb_error *error)
{
    const bool required = params->device >= 0;
    if (params->devices.has_all_gpus && pgb_cuda_count() == 0)
        return PGB_FAIL(error, PGB_ERROR_USAGE,
                        "there are no GPUs here to count; list those to plan for, as in "
                        "@{device=cuda:0,1}");
    if (params->device == PGB_DEVICE_CPU || (!required && !params->gpu_memory))
        return pgb_device_open(params, backend, error);
    struct pgb_diagnosis why = {0};
    if (!params->gpu_memory) {
        struct pgb_gpu_probe probe;
        *backend = open_gpu(params, &probe);
        if (*backend)
            return PGB_OK;
        why = pgb_diagnose_gpu(&probe);
        if (pgb_params_is_auto(params, "subsample"))
            return PGB_FAIL(error, PGB_ERROR_USAGE,
                            "@{subsample=auto} needs the GPU's size, but %s; give @{gpu_memory}",
                            why.cause);
    }
    PGB_TRY(PGB_NEW(*backend, 1, error));
    **backend = (struct pgb_backend){
        .ops = {.close = close_dry_run,
                .finish = finish_dry_run,
                .scratch_bytes = pgb_gpu_scratch_bytes},
        .name = "cuda",
        .free_bytes = (uint64_t)1 << 60,
        .lease_slots = PGB_MAX_LEASE_SLOTS,
        .is_gpu = true,
    };
    snprintf((*backend)->description, sizeof(*backend)->description, "%s%.250s",
             *why.cause ? "assumed to have unlimited memory, because "
                        : "any GPU with this much free memory",
             why.cause);
    return PGB_OK;
}

void pgb_device_close(struct pgb_backend *backend)
{
    if (backend)
        backend->ops.close(backend);
}

void pgb_device_send(struct pgb_backend *backend, void *to, const void *host, uint64_t bytes)
{
    backend->ops.copy(backend, PGB_COMPUTE, to, host, bytes);
}

pgb_status pgb_device_fetch(struct pgb_backend *backend, void *host, const void *from,
                            uint64_t bytes, pgb_error *error)
{
    backend->ops.copy(backend, PGB_COMPUTE, host, from, bytes);
    return backend->ops.finish(backend, PGB_COMPUTE, error);
}

pgb_status pgb_device_drain(struct pgb_backend *backend, pgb_error *error)
{
    pgb_status status = PGB_OK;
    for (enum pgb_queue queue = 0; queue < PGB_QUEUE_COUNT; queue++)
        status = backend->ops.finish(backend, queue, error);
    return status;
}

pgb_status pgb_allreduce_counters(struct pgb_backend *backend, uint64_t *totals,
                                  const uint64_t *counters, size_t count, pgb_error *error)
{
    PGB_TRY(pgb_device_fetch(backend, totals, counters, count * sizeof *totals, error));
    return pgb_allreduce_sum(backend->comm, totals, count, error);
}
