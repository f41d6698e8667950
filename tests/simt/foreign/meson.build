simt_modules += shared_module(
  'simtforeign',
  simt_driver,
  cpp_args: simt_flags + ['-DSIMT_LANES=32', '-DSIMT_HAS_KERNELS=0'],
  kwargs: simt_module,
)
simt_foreign_folder = meson.current_build_dir()
