/* Fault injection: makes the library's nth call of some kind fail. The linker redirects its calls
 * here (--wrap), so the code under test is the code that ships. */
#ifndef PGB_TESTS_SUPPORT_FAULTS_H
#define PGB_TESTS_SUPPORT_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

enum fault {
    NO_FAULT,
    FAULT_ALLOCATION,
    FAULT_THREAD,
    FAULT_SHORT,       /* a read or a write moves half of its bytes */
    FAULT_INTERRUPTED, /* EINTR */
    FAULT_AGAIN,       /* EAGAIN from a read */
    FAULT_READ,        /* EIO */
    FAULT_WRITE,       /* ENOSPC */
    FAULT_SYNC,
    FAULT_NAME, /* a file cannot be opened, linked or renamed */
    FAULT_DEVICE,
    FAULT_COUNT,
};

/* Makes call number `call` (from 1) of this kind fail, and if `lasts`, all later ones too. Check's
 * own calls are wrapped as well, so assert nothing until the fault is disarmed. */
void arm_fault(enum fault fault, uint64_t call, bool lasts);

/* Stops injecting faults, and returns whether any call was made to fail. */
bool disarm_fault(void);

/* Returns the threads started minus the threads joined since arm_fault. */
int unjoined_threads(void);

/* Counts one call of this kind, if that kind is armed, and returns whether the call must fail. */
bool strikes(enum fault fault);

/* While not NULL, opening a GPU fails and reports this probe result. */
extern const struct pgb_gpu_probe *failed_probe;

/* Unless it is CPU, pgb_cuda_open opens this `enum device`, and every address is on that GPU. */
extern int simulated_gpu;

/* Counts the calls of pgb_cuda_open. */
extern _Atomic int gpus_opened;

/* Declares real_NAME, and begins the definition of the wrapper that replaces NAME. Each wrapped
 * name must also be listed in meson.build. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type fake_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type fake_##name(__VA_ARGS__)

#endif
