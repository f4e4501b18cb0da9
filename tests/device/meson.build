device_test = executable(
  'test_device',
  'test_device.c',
  include_directories: tests_include,
  link_args: '-Wl,--wrap=device_source',
  dependencies: core_internal_dep,
)
test('device', device_test, args: 'opencl', env: core_environment, suite: 'device', timeout: 120)
test(
  'device_exit',
  device_test,
  args: ['opencl', 'exit'],
  env: core_environment,
  suite: 'device',
  timeout: 120,
)

test(
  'placement',
  executable(
    'test_placement',
    'test_placement.c',
    include_directories: tests_include,
    dependencies: [jitfuse_dep, dependency('threads')],
  ),
  args: 'opencl',
  env: core_environment,
  suite: 'device',
  timeout: 120,
)

test(
  'opencl_api',
  executable('test_opencl_api', 'test_opencl_api.c', include_directories: src_include),
  suite: 'device',
)

executable('translate', 'translate.c', dependencies: core_internal_dep)

subdir('fused')
subdir('linear')
subdir('routines')
subdir('user')
