built_modules = []
foreach toolchain : gpu_toolchains
  built_modules += toolchain['name'] + '=' + toolchain['targets']
endforeach

foreach suite : ['command', 'modules', 'generated', 'structure', 'install']
  test(
    suite,
    find_program('python3'),
    args: ['-B', files(f'test_@suite@.py')],
    env: {
      'EDGEWISE_TEST_BUILD': meson.project_build_root(),
      'EDGEWISE_TEST_MODULES': ' '.join(built_modules),
      'EDGEWISE_TEST_ZLIB': zlib.found().to_int().to_string(),
    },
    depends: [edgewise_command, test_modules, test_program],
    protocol: 'tap',
    suite: suite,
    priority: 1,
    timeout: 1200,
  )
endforeach
