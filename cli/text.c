/* Sizes, names and the user's own text, as people read them. */
#include <ctype.h>

#include "cli.h"

struct short_text size_text(uint64_t bytes)
{
    unsigned power = 1;
    while (power < 4 && bytes >> (10 * power) >= 1024)
        power++;
    struct short_text size;
    snprintf(size.text, sizeof size.text, "%.1f %ciB",
             (double)bytes / (double)(1ULL << (10 * power)), "KMGT"[power - 1]);
    return size;
}

struct short_text flag_text(const char *name)
{
    struct short_text flag;
    snprintf(flag.text, sizeof flag.text, "--%s", name);
    for (char *joint = flag.text; (joint = strchr(joint, '_'));)
        *joint = '-';
    return flag;
}

void print_text(FILE *to, const char *text)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        fprintf(to, iscntrl(*byte) ? "\\x%02x" : "%c", *byte);
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
