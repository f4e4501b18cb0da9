tests_include = include_directories('.')

subdir('backend')
subdir('cache')
subdir('core')

foreach area : ['complex', 'compose', 'exchange', 'gradient', 'indexing', 'insight', 'neural', 'convolution', 'order', 'products', 'random']
  subdir(area)
endforeach
subdir('math')
subdir('preproc')
subdir('user')
