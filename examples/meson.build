example_spmm = executable('spmm', 'spmm.c', dependencies: edgewise_dep)
example_predict = executable('predict', 'predict.c', dependencies: edgewise_dep)
example_train = executable('train', 'train.c', dependencies: edgewise_dep)
