test_sums = executable(
  'test_device_sums',
  'test_sums.c',
  include_directories: tests_include,
  dependencies: [core_internal_dep, cc.find_library('m')],
)
