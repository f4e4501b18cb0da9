/* For LD_AUDIT: the loader finds no library whose name has HIDDEN_LIBRARY in it, except under the
 * folder SHOWN_FOLDER. So a test can take away what its machine has installed. */
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

unsigned la_version(unsigned version) {
    return version;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    (void)flag;
    const char *hidden = getenv("HIDDEN_LIBRARY"), *shown = getenv("SHOWN_FOLDER");
    bool is_hidden = hidden && strstr(name, hidden) && !(shown && strstr(name, shown) == name);
    return is_hidden ? NULL : (char *)name;
}
