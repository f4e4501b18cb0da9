core_sources += files('blas.c', 'compiler.c', 'dnn.c', 'driver.c', 'libraries.c')
