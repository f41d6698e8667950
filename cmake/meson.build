foreach name : ['edgewise-config.cmake', 'edgewise-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'MAJOR': meson.project_version().split('.')[0],
      'INCLUDE': fs.relative_to(get_option('prefix') / get_option('includedir'), libdir),
    },
    install_dir: get_option('libdir') / 'cmake/edgewise',
    install_tag: 'devel',
  )
endforeach
