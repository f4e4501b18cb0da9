subdir('cuda')
subdir('fused')
subdir('linear')
subdir('routines')
