/* The files in which optional libraries are sought, best first, by the runtime and by jitcache. */
#ifndef JF_BACKEND_LIBRARIES_H
#define JF_BACKEND_LIBRARIES_H

#define ONEDNN_FILES "libdnnl.so.3", "libdnnl.so.2"
#define CBLAS_FILES "libopenblas.so.0", "libblis.so.4", "libcblas.so.3", "libblas.so.3"

#endif
