core_sources += files('dlpack.c', 'load.c', 'npy.c', 'save.c')
