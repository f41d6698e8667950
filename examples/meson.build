example_spmm = executable('spmm', 'spmm.c', dependencies: edgewise_dep)
