/* Turns the probe of a GPU that failed to open into a cause and a remedy for the user. */
#include "backend/probe.h"

#include <stdio.h>

#define CAUSE(...) snprintf(why->cause, sizeof why->cause, __VA_ARGS__)
#define REMEDY(...) snprintf(why->remedy, sizeof why->remedy, __VA_ARGS__)

struct pgb_short_text pgb_cuda_version_text(int version)
{
    struct pgb_short_text text;
    snprintf(text.text, sizeof text.text, "%d.%d", version / 1000, version % 1000 / 10);
    return text;
}

/* The oldest toolkit that builds pageboost. */
#define OLDEST_CUDA 12000

/* Names the oldest driver for a runtime. Every release of a major version runs on the same one. */
static const char *oldest_driver(int runtime)
{
    switch (runtime / 1000) {
    case 12:
        return "version 525 or later";
    case 13:
        return "version 580 or later";
    default:
        return "the latest version";
    }
}

static void diagnose_old_driver(const struct pgb_gpu_probe *probe, struct pgb_diagnosis *why)
{
    const struct pgb_short_text driver = pgb_cuda_version_text(probe->driver_version);
    const struct pgb_short_text runtime = pgb_cuda_version_text(probe->runtime_version);
    CAUSE("the NVIDIA driver is too old: it is for CUDA %s, and this build for %s", driver.text,
          runtime.text);
    /* To compile PTX, or to take a newer call, the driver must match the minor version too. */
    if (probe->driver_version / 1000 == probe->runtime_version / 1000)
        REMEDY("upgrade the driver to one for CUDA %s, or build with CUDA Toolkit %s", runtime.text,
               driver.text);
    else if (probe->driver_version >= OLDEST_CUDA)
        REMEDY("upgrade the driver to %s, or build with CUDA Toolkit %d",
               oldest_driver(probe->runtime_version), probe->driver_version / 1000);
    else
        REMEDY("upgrade the driver to %s", oldest_driver(probe->runtime_version));
}

static bool diagnose_driver(const struct pgb_gpu_probe *probe, struct pgb_diagnosis *why)
{
    if (probe->code == PGB_CUDA_DRIVER_MISMATCH ||
        probe->code == PGB_CUDA_NO_FORWARD_COMPATIBILITY) {
        CAUSE("libcuda does not match the NVIDIA kernel module (error %d)", probe->code);
        REMEDY("reboot if the driver was upgraded, and take any other libcuda, such as "
               "cuda-compat's, off LD_LIBRARY_PATH");
    } else if (probe->code == PGB_CUDA_STUB_DRIVER) {
        CAUSE("the libcuda that was found is the toolkit's stub, not a driver");
        REMEDY("take its 'stubs' folder off LD_LIBRARY_PATH");
    } else if (probe->driver_version == 0) {
        why->absent = true;
        CAUSE("no NVIDIA driver is installed");
        REMEDY("install %s, or start a container with --gpus all",
               oldest_driver(probe->runtime_version));
    } else if (probe->code == PGB_CUDA_OLD_DRIVER || probe->code == PGB_CUDA_NEWER_CALL ||
               probe->code == PGB_CUDA_NEWER_PTX) {
        diagnose_old_driver(probe, why);
    }
    return *why->cause;
}

static void diagnose_device(const struct pgb_gpu_probe *probe, struct pgb_diagnosis *why)
{
    switch (probe->code) {
    case PGB_CUDA_NO_DEVICE:
        why->absent = true;
        CAUSE("the NVIDIA driver sees no GPU");
        REMEDY("check nvidia-smi and CUDA_VISIBLE_DEVICES");
        break;
    case PGB_CUDA_NO_SUCH_DEVICE:
        CAUSE("there is no cuda:%d", probe->device);
        REMEDY("choose from cuda:0 to cuda:%d", probe->device_count - 1);
        break;
    case PGB_CUDA_NO_FUNCTION:
    case PGB_CUDA_NO_KERNEL_IMAGE:
        CAUSE("this build has no code for cuda:%d (%s, sm_%d), only for %s", probe->device,
              probe->name, probe->capability, probe->architectures);
        if (probe->capability >= 75)
            REMEDY("build with -Dgpu_architectures=%d", probe->capability);
        else
            REMEDY("use a GPU from sm_75 on");
        break;
    case PGB_CUDA_OUT_OF_MEMORY:
    case PGB_CUDA_BUSY:
        CAUSE("cuda:%d is full, or reserved by another process", probe->device);
        REMEDY("see what uses it with nvidia-smi, or choose another with @{device=cuda:N}");
        break;
    default:
        CAUSE("cuda:%d cannot be used (error %d: %s)", probe->device, probe->code, probe->reason);
        REMEDY("check it with nvidia-smi");
    }
}

struct pgb_diagnosis pgb_diagnose_gpu(const struct pgb_gpu_probe *probe)
{
    if (!probe->architectures)
        return (struct pgb_diagnosis){true, "this pageboost was built without the CUDA Toolkit",
                                      "build it again with nvcc on the PATH"};
    struct pgb_diagnosis why = {0};
    if (!diagnose_driver(probe, &why))
        diagnose_device(probe, &why);
    return why;
}
