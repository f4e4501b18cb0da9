core_sources += files('../runtime/summary.c', '../runtime/watch.c')
