core_sources = base_sources + codegen_sources + files(
  'api/boundary.c',
  'api/compose.c',
  'api/custom.c',
  'api/data.c',
  'api/devices.c',
  'api/functions.c',
  'api/handles.c',
  'api/inspect.c',
  'api/reading.c',
  'api/recording.c',
  'api/run.c',
  'api/runtime.c',
  'array/assign.c',
  'array/checks.c',
  'array/code.c',
  'array/complex.c',
  'array/creation.c',
  'array/elementwise.c',
  'array/index.c',
  'array/index_parse.c',
  'array/index_read.c',
  'array/join.c',
  'array/reductions.c',
  'array/reindex.c',
  'array/routines.c',
  'array/var.c',
  'array/views.c',
  'array/weak.c',
  'backend/primitives.c',
  'fuse/group.c',
  'fuse/lower.c',
  'fuse/nest.c',
  'fuse/packs.c',
  'fuse/survey.c',
  'graph/dtype.c',
  'graph/growth.c',
  'graph/layout.c',
  'graph/make.c',
  'graph/node.c',
  'graph/ops.c',
  'graph/planes.c',
  'graph/tape.c',
  'runtime/arrange.c',
  'runtime/bases.c',
  'runtime/executor.c',
  'runtime/launch.c',
  'runtime/memory.c',
  'runtime/packing.c',
  'runtime/placement.c',
  'runtime/prepared.c',
  'runtime/runner.c',
  'runtime/schedule.c',
  'runtime/summary.c',
  'runtime/threads.c',
  'runtime/tiles.c',
  'runtime/watch.c',
)

subdir('backend')
core_deps = backend_deps

# The library's areas. Each adds to core_sources, and may add to core_deps.
foreach area : [
  'cluster', 'complex', 'compose', 'convolution', 'device', 'exchange', 'export', 'gradient',
  'indexing', 'insight', 'neural', 'order', 'products', 'random',
]
  subdir(area)
endforeach

# Everything, with its internal names still visible to whatever links it.
jitfuse_core = static_library(
  'jitfuse_core',
  core_sources, backend_sources, store_sources, jfpp_sources,
  op_lists, embedded_templates, tcc_objects,
  c_args: backend_args + ['-fno-fast-math', '-ffp-contract=off'],
  include_directories: internal_include,
  dependencies: core_deps,
  link_whole: primitive_libraries,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

jitfuse_shared = shared_library(
  'jitfuse',
  link_whole: jitfuse_core,
  dependencies: core_deps,
  soversion: 0,
  install: true,
)

# The static library is one object with only the public names global, so nothing of ours or of
# libtcc's can clash with a program's own.
merged_object = custom_target(
  input: jitfuse_core,
  output: 'jitfuse-merged.o',
  command: [
    cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
    '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive',
  ],
)
sealed_object = custom_target(
  input: merged_object,
  output: 'jitfuse.o',
  command: [find_program('objcopy'), '--wildcard', '--keep-global-symbol=jf_*', '@INPUT@', '@OUTPUT@'],
)
jitfuse_static = static_library(
  'jitfuse', sealed_object, link_language: 'c', pic: true, install: true,
)

jitfuse_dep = declare_dependency(link_with: jitfuse_shared, include_directories: public_include)
jitfuse_static_dep = declare_dependency(
  link_with: jitfuse_static,
  include_directories: public_include,
  dependencies: core_deps,
)
meson.override_dependency('jitfuse', jitfuse_dep, static: false)
meson.override_dependency('jitfuse', jitfuse_static_dep, static: true)

install_headers('include/jitfuse.h')
import('pkgconfig').generate(
  jitfuse_shared,
  description: 'Lazy arrays, fused into native kernels at run time',
  requires_private: [sleef_dep, sqlite_dep],
  libraries_private: ['-lm', '-pthread'],
)
foreach name : ['jitfuse-config', 'jitfuse-config-version']
  configure_file(
    input: 'cmake' / name + '.cmake.in',
    output: name + '.cmake',
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake/jitfuse',
    install_tag: 'devel',
  )
endforeach
