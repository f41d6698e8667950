# Copies, because a target has one place to be installed, and a wheel holds no symbolic link.
copies = [[libedgewise, 'libedgewise.so.0', native]]
foreach module : gpu_modules
  copies += [[module, fs.name(module.full_path()), native / module_folder]]
endforeach
foreach copy : copies
  custom_target(
    'python-' + copy[1],
    input: copy[0],
    output: copy[1],
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: copy[2],
    install_tag: 'python',
  )
endforeach

executable(
  'edgewise',
  objects: edgewise_command.extract_all_objects(recursive: false),
  link_with: libedgewise,
  dependencies: libm,
  install: true,
  install_dir: native,
  install_rpath: '$ORIGIN',
  install_tag: 'python',
)
