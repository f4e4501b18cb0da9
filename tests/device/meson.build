subdir('fused')
subdir('linear')
subdir('routines')
subdir('user')
