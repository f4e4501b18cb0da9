# tests/python/test_device_structs.py also runs it on CUDA's stand-in, and under oclgrind.
test(
  'structs',
  executable(
    'test_structs',
    'test_structs.c',
    include_directories: tests_include,
    dependencies: core_internal_dep,
  ),
  args: ['opencl', '6', '1'],
  env: core_environment,
  suite: 'device',
  timeout: 300,
)
