simt_modules = []
foreach lanes : ['32', '64']
  simt_modules += shared_module(
    'simt' + lanes,
    simt_driver,
    cpp_args: simt_flags + ['-DSIMT_LANES=' + lanes, '-DSIMT_HAS_KERNELS=1'],
    kwargs: simt_module,
  )
endforeach
simt_usable_folder = meson.current_build_dir()
