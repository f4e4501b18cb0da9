ops_generator = find_program('generate.py')
elementwise_table = files(
  'elementwise.ini', 'gradients.py', 'names.ini', 'reductions.ini', 'table.py', 'transcendental.ini',
)
ops_include = include_directories('.')

subdir('math')
subdir('scalar')
templates = math_templates + scalar_templates + files(
  'abi.h',
  'native/kernel.jf',
  'native/needs.jf',
  'native/reduce_row.jf',
  'native/row.jf',
  'native/sheet.jf',
  'native/sheet_columns.jf',
  'native/span.jf',
  'native/step.jf',
  'native/stores.jf',
  'native/user.jf',
  'native/values.jf',
  'primitives/blocks.jf',
  'primitives/cast.jf',
  'primitives/elementwise.jf',
  'primitives/moves.jf',
  'primitives/pack_dense.jf',
  'primitives/packs.jf',
  'primitives/packs_body.jf',
  'primitives/piece.jf',
  'primitives/pieces.jf',
  'primitives/reduce.jf',
  'primitives/reduce_body.jf',
  'tcc/declare.jf',
  'tcc/declare_moves.jf',
  'tcc/kernel.jf',
  'tcc/name.jf',
  'tcc/user.jf',
  'tcc/value.jf',
  'use.jf',
  'vector/convert.jf',
  'vector/convert_body.jf',
  'vector/divide.jf',
  'vector/divide_by.jf',
  'vector/half.jf',
  'vector/lane_bits.jf',
  'vector/memory.jf',
  'vector/memory_bool.jf',
  'vector/memory_number.jf',
  'vector/pick.jf',
  'vector/power.jf',
  'vector/prelude.jf',
  'vector/reducer.jf',
  'vector/resize.jf',
  'vector/round.jf',
  'vector/sqrt.jf',
  'vector/type.jf',
  'vector/widths.jf',
  'vector/window.jf',
)

# Each adds to templates, and to key_sources any C file that has a say in what a key means.
key_sources = codegen_sources
subdir('export')
subdir('gpu')
subdir('plain')

op_lists = custom_target(
  output: 'op_lists.h',
  command: [ops_generator, 'lists', elementwise_table, '@OUTPUT@'],
)

# A stored kernel is used only by a build with the same digest, so this takes every file that has a
# say in what a key means.
embedded_templates = custom_target(
  output: 'embedded.c',
  command: [
    ops_generator, 'embedded', templates, elementwise_table, files('generate.py'), key_sources,
    '@OUTPUT@',
  ],
)

# In the order of isa_level.
x86 = host_machine.cpu_family() == 'x86_64'
avx2_args = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
avx512_args = avx2_args + ['-mavx512f', '-mavx512vl', '-mavx512bw', '-mavx512dq']
isa_args = x86 ? [[], avx2_args, avx512_args] : [[]]

# Routines' loops are expanded at build time alone. Each entry names a template, from this folder,
# and lists the files of its own that it is made of.
routine_templates = {}
subdir('convolution')
subdir('order')
subdir('products')

# Builds that only hunt for faults take the level that compiles in about half the time.
checking = get_option('b_sanitize').contains('address') or get_option('fuzz')
primitive_optimization = 'optimization=' + (checking ? '1' : '2')

primitive_libraries = []
foreach isa : range(isa_args.length())
  target = [jfpp_program, x86 ? '1' : '0', isa.to_string()]
  sources = [custom_target(
    output: 'primitives_@0@.c'.format(isa),
    command: [ops_generator, 'primitives', target, '@OUTPUT@'],
    depend_files: templates + elementwise_table,
  )]
  foreach name, own_files : routine_templates
    sources += custom_target(
      output: '@0@_@1@.c'.format(name.underscorify(), isa),
      command: [ops_generator, 'expanded', target, name, '@OUTPUT@'],
      depend_files: templates + elementwise_table + own_files,
    )
  endforeach
  # The flags after the ISA's keep results exact, whatever the user's CFLAGS say. UBSan stays out
  # because kernels load from any address and carry positions in pointers.
  primitive_libraries += static_library(
    'primitives_@0@'.format(isa),
    sources,
    c_args: isa_args[isa] + [
      '-fno-fast-math', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fwrapv',
      '-fno-strict-aliasing', '-fno-sanitize=undefined', '-fno-stack-protector',
      '-Wno-unused-parameter', '-Wno-missing-field-initializers',
    ] + cc.get_supported_arguments('-Wno-tautological-compare', '-Wno-psabi'),
    include_directories: [public_include, src_include, ops_include],
    override_options: [primitive_optimization, 'debug=false', 'c_std=gnu11'],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach
