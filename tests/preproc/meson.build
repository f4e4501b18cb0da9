preproc_test_library = static_library('jfpp-test', jfpp_sources, build_by_default: false)

preproc_tests = {
  'allocation': {'link_args': ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free']},
  'command': {'args': [jfpp_installed]},
  'expression': {},
  'host': {},
  'language': {},
  'limits': {'dependencies': [dependency('threads')]},
}
foreach name, extra : preproc_tests
  test(
    'preproc-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      include_directories: [jfpp_include, tests_include],
      link_with: preproc_test_library,
      link_args: extra.get('link_args', []),
      dependencies: extra.get('dependencies', []),
    ),
    args: extra.get('args', []),
    suite: 'preproc',
    timeout: 120,
  )
endforeach

if get_option('fuzz')
  preproc_fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
  preproc_fuzzer = executable(
    'fuzz_preproc',
    'fuzz.c',
    jfpp_sources,
    include_directories: jfpp_include,
    c_args: preproc_fuzz_flags,
    link_args: preproc_fuzz_flags,
  )
  test(
    'preproc-corpus',
    preproc_fuzzer,
    args: ['-runs=0', meson.current_source_dir() / 'corpus'],
    suite: 'preproc',
  )
endif
