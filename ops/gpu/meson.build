templates += files('dialect.jf', 'kernel.jf')
key_sources += files('../../src/device/opencl/library.c', '../../src/device/source.c')

subdir('cuda')
subdir('fused')
subdir('linear')
subdir('routines')
