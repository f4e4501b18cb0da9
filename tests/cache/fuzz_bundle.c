/* A libFuzzer target for the bundle reader. An input is read as it is, and again with its last
 * bytes made the right checksum, or nothing would get past that. What is accepted must be written
 * back byte for byte. */
#include "bundle.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static void require(bool condition) {
    if (!condition)
        abort();
}

static void read_and_write_back(const void *bytes, size_t size) {
    bundle_contents contents;
    if (bundle_read(bytes, size, &contents) != BUNDLE_OK) {
        require(!contents.rows && contents.count == 0);
        return;
    }
    bundle_writer writer;
    require(bundle_begin(&writer, contents.build));
    for (size_t i = 0; i < contents.count; i++)
        bundle_add(&writer, &contents.rows[i]);
    require(bundle_end(&writer) && writer.size == size && memcmp(writer.bytes, bytes, size) == 0);
    free(writer.bytes);
    free(contents.rows);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_and_write_back(data, size);
    XXH128_canonical_t checksum;
    if (size < sizeof checksum)
        return 0;
    size_t covered = size - sizeof checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(data, covered));
    char *sealed = malloc(size);
    require(sealed);
    memcpy(sealed, data, covered);
    memcpy(sealed + covered, &checksum, sizeof checksum);
    read_and_write_back(sealed, size);
    free(sealed);
    return 0;
}
