/* Writes the CUDA text of a kernel's key, for each key on standard input. Both end with a NUL.
 * Keys are the same for every device, so those of a run on OpenCL can be given to NVRTC. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"

int main(void) {
    char *key = NULL, *source;
    size_t room = 0;
    while (getdelim(&key, &room, '\0', stdin) > 0) {
        if (device_source(DEVICE_CUDA, key, &source) != JF_OK) {
            fprintf(stderr, "%s\n%s\n", key, jf_last_error());
            free(key);
            return 1;
        }
        fwrite(source, 1, strlen(source) + 1, stdout);
        free(source);
    }
    free(key);
    return 0;
}
