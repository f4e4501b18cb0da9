tests_include = include_directories('.')

subdir('backend')
subdir('cache')
subdir('core')
subdir('math')
subdir('preproc')
subdir('user')
