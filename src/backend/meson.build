# The CPU back ends, the kernel cache above them and the settings.

backend_sources = files(
  '../runtime/builds.c',
  '../runtime/disk.c',
  '../runtime/interrupt.c',
  '../runtime/kernels.c',
  '../runtime/profile.c',
  '../runtime/settings.c',
  '../runtime/trace.c',
  '../runtime/tuning.c',
  '../runtime/worker.c',
  'arm_offsets.c',
  'child.c',
  'cpu.c',
  'enclosure.c',
  'loader.c',
  'native.c',
  'object.c',
  'symbols.c',
  'tiny.c',
)

backend_deps = [
  sleef_dep,
  sqlite_dep,
  xxhash_dep.partial_dependency(compile_args: true, includes: true),
  dependency('threads'),
  dependency('dl'),
  cc.find_library('m'),
]

# It has to be the archive: a shared libtcc's calls to exit and mprotect cannot be redirected.
if not cc.has_function(
  'tcc_new',
  prefix: '#include <libtcc.h>',
  args: '-l:libtcc.a',
  dependencies: backend_deps,
)
  error('libtcc.a and libtcc.h are needed. On Debian and Ubuntu, install the package libtcc-dev.')
endif

relocate_takes_memory = cc.compiles(
  '''#include <libtcc.h>
  int relocate(TCCState *state) { return tcc_relocate(state, TCC_RELOCATE_AUTO); }''',
  name: 'tcc_relocate takes memory',
)
backend_args = ['-DLIBTCC_RELOCATE_TAKES_MEMORY=@0@'.format(relocate_takes_memory.to_int())]

# Only the link arguments that say where libtcc is: the rest are not meant for a partial link.
libtcc_search = []
foreach argument : get_option('c_link_args')
  if argument.startswith('-L') or argument.startswith('--sysroot=')
    libtcc_search += argument
  endif
endforeach

libtcc_whole = custom_target(
  input: 'libtcc.ld',
  output: 'libtcc-whole.o',
  command: [
    cc.cmd_array(), '-r', '-nostdlib', '-Wl,-d', '-T', '@INPUT@', '-o', '@OUTPUT@', libtcc_search,
    '-Wl,--undefined=tcc_new,--undefined=tcc_relocate', '-l:libtcc.a',
    '-Wl,--wrap=next,--wrap=skip,--wrap=sym_push2',
  ],
)

# enclosure.c defines libtcc_NAME for each of these.
libtcc_redirections = []
foreach name : [
  'exit', 'abort', '__assert_fail',
  'malloc', 'calloc', 'realloc', 'free', 'mprotect',
  'stdout', 'stderr', 'environ',
  'open', 'read', 'lseek', 'close', 'unlink', 'fdopen', 'fwrite', 'fputc', 'fflush', 'fclose',
  'fputs', 'puts', 'putchar', 'printf', 'fprintf', 'vfprintf',
  '__printf_chk', '__fprintf_chk', '__vfprintf_chk',
  'sem_init', 'sem_wait', 'sem_post',
]
  libtcc_redirections += '--redefine-sym=@0@=libtcc_@0@'.format(name)
endforeach

# Every other symbol becomes local: they have names such as `load` and `file`.
libtcc_exports = []
foreach name : [
  'tcc_new', 'tcc_set_error_func', 'tcc_set_options', 'tcc_set_output_type', 'tcc_compile_string',
  'tcc_output_file', 'tcc_add_file', 'tcc_relocate', 'tcc_get_symbol',
  'libtcc_globals_start', 'libtcc_globals_end',
]
  libtcc_exports += '--keep-global-symbol=' + name
endforeach

# Its parser and its preprocessor call each other through these, and enclosure.c stands between.
foreach name : ['next', 'skip', 'sym_push2']
  libtcc_redirections += [
    '--redefine-sym=__wrap_@0@=libtcc_@0@'.format(name),
    '--redefine-sym=@0@=libtcc_own_@0@'.format(name),
  ]
  libtcc_exports += '--keep-global-symbol=libtcc_own_' + name
endforeach

tcc_objects = [
  custom_target(
    input: libtcc_whole,
    output: 'libtcc-enclosed.o',
    command: [find_program('objcopy'), libtcc_redirections, libtcc_exports, '@INPUT@', '@OUTPUT@'],
  ),
]
