core_sources += files(
  'copies.c', 'modules.c', 'opencl/driver.c', 'opencl/library.c', 'pool.c', 'shelter.c', 'source.c',
  'table.c', 'timeline.c',
)

subdir('cuda')
subdir('fused')
subdir('linear')
subdir('routines')
subdir('stream')
subdir('user')
