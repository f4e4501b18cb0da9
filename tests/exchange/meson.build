# It reaches inside for DLPack's structs and the parser of headers.
program = executable(
  'test_exchange',
  'test_exchange.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('exchange', program, env: core_environment, suite: 'exchange', timeout: 120)

if get_option('fuzz')
  instruments = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
  executable(
    'fuzz_npy',
    'fuzz_npy.c',
    '../../src/exchange/npy.c',
    c_args: instruments + ['-O1', '-g'],
    link_args: instruments,
    dependencies: core_internal_dep,
  )
else
  # So that it is compiled and linted all the same.
  static_library('fuzz_npy', 'fuzz_npy.c', dependencies: core_internal_dep)
endif
