/* Runs a fuzz target on the given files without libFuzzer, so any build can replay a corpus. */
#include "base/file.h"
#include "fuzz.h"

static void replay(const char *path)
{
    struct pgb_file file = {0};
    uint8_t *bytes = NULL;
    INSIST(pgb_file_open(&file, path, &error) == PGB_OK);
    const size_t count = (size_t)pgb_stamp_of(file.descriptor).bytes;
    INSIST(PGB_NEW(bytes, count, &error) == PGB_OK);
    INSIST(pgb_file_read(&file, bytes, count, 0, &error) == PGB_OK);
    LLVMFuzzerTestOneInput(bytes, count);
    free(bytes);
    pgb_file_close(&file);
}

int main(int argc, char **argv)
{
    int count = 0;
    LLVMFuzzerInitialize(&argc, &argv);
    for (char **word = argv + 1; *word; word++) {
        if (**word != '-') {
            replay(*word);
            count++;
        }
    }
    printf("replayed %d inputs\n", count);
    return 0;
}
