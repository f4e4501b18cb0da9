templates += files('dialect.jf', 'kernel.jf')

subdir('cuda')
subdir('fused')
subdir('linear')
subdir('routines')
