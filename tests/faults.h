/* Makes the library's nth call of some kind fail. The linker sends its calls to the system here
 * (--wrap), so the code under test is the code that ships. */
#ifndef PGB_TESTS_FAULTS_H
#define PGB_TESTS_FAULTS_H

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

/* Calls count from 1. A fault that `lasts` strikes all the later ones too. Check's own calls are
 * wrapped as well, so nothing may be asserted until it is disarmed. */
void arm_fault(enum fault fault, uint64_t call, bool lasts);

/* Returns whether it struck. */
bool disarm_fault(void);

/* Of those that were started while it was armed. */
int unjoined_threads(void);

/* Counts a call that this kind of fault can strike, and says whether it does. */
bool strikes(enum fault fault);

/* While this is not NULL, no GPU opens, and this is why. */
extern const struct pgb_survey *failed_survey;

/* Declares real_NAME, and begins the definition of what is called in its place. Each name is also
 * listed in meson.build. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type fake_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type fake_##name(__VA_ARGS__)

#endif
