# It reaches inside for DLPack's structs and the parser of headers.
program = executable(
  'test_exchange',
  'test_exchange.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('exchange', program, env: core_environment, suite: 'exchange', timeout: 120)

program = executable(
  'test_safetensors',
  'test_safetensors.c',
  include_directories: tests_include,
  dependencies: core_internal_dep,
)
test('safetensors', program, env: core_environment, suite: 'exchange', timeout: 120)

foreach target, parser : {'fuzz_npy': 'npy.c', 'fuzz_safetensors': 'safetensors_header.c'}
  if get_option('fuzz')
    instruments = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
    executable(
      target,
      target + '.c',
      '../../src/exchange' / parser,
      c_args: instruments + ['-O1', '-g'],
      link_args: instruments,
      dependencies: core_internal_dep,
    )
  else
    # So that it is compiled and linted all the same.
    static_library(target, target + '.c', dependencies: core_internal_dep)
  endif
endforeach
