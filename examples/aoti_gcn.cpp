// Runs a model that AOTInductor has packaged, with no Python. It takes features and an edge_index.
//
// Usage: aoti_gcn PACKAGE < INPUT
// The input has the numbers of nodes, features and edges, then the features, the sources and the
// destinations. docs/python.md tells how to make the package and to build this.
#include <edgewise/operator.h>

#include <ATen/ATen.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <iostream>

template <class T>
static at::Tensor read(int64_t rows, int64_t columns)
{
    at::Tensor values = at::empty({rows, columns}, c10::CppTypeToScalarType<T>::value);
    for (int64_t i = 0; i < values.numel(); i++)
        std::cin >> values.data_ptr<T>()[i];
    return values;
}

static void predict(const char *package)
{
    TORCH_CHECK(ew_torch_register() == EW_OK, ew_last_error());
    torch::inductor::AOTIModelPackageLoader model(package);
    const at::Device device(model.get_metadata().at("AOTI_DEVICE_KEY"));
    int64_t nodes = 0;
    int64_t features = 0;
    int64_t edges = 0;
    std::cin >> nodes >> features >> edges;
    const at::Tensor x = read<float>(nodes, features);
    const at::Tensor edge_index = read<int64_t>(2, edges);
    TORCH_CHECK(std::cin, "the input is cut short, or holds something that is no number");
    const at::Tensor out = model.run({x.to(device), edge_index.to(device)})[0].cpu().contiguous();
    for (int64_t i = 0; i < out.numel(); i++)
        std::cout << out.data_ptr<float>()[i] << ((i + 1) % out.size(-1) ? ' ' : '\n');
}

int main(int count, char **words)
{
    try {
        TORCH_CHECK(count == 2, "usage: aoti_gcn PACKAGE < INPUT");
        predict(words[1]);
        return 0;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
