tests_include = include_directories('.')

subdir('backend')
subdir('cache')
subdir('core')

foreach area : [
  'cluster', 'complex', 'compose', 'convolution', 'device', 'cuda', 'exchange', 'export', 'gradient',
  'host', 'indexing', 'insight', 'math', 'neural', 'order', 'preproc', 'products', 'random', 'user',
]
  subdir(area)
endforeach
