foreach reader : ['matrix_market', 'edge_list', 'npy']
  executable(
    'fuzz-' + reader,
    'reader.c',
    c_args: [
      '-DFUZZ_NPY=@0@'.format((reader == 'npy').to_int()),
      '-DFUZZ_MATRIX_MARKET=@0@'.format((reader == 'matrix_market').to_int()),
    ],
    link_args: '-fsanitize=fuzzer',
    include_directories: public_include,
    link_with: core,
    dependencies: library_dependencies,
  )
endforeach

executable(
  'fuzz-expr',
  'expr.c',
  link_args: '-fsanitize=fuzzer',
  include_directories: public_include,
  link_with: core,
  dependencies: library_dependencies,
)
