#include "src/kernels/parts/products_sizes.h"

namespace hone {

ProductsSizes ProductsSizes::Of(const op::Products& products, const std::function<Size(const Field&)>& fit,
                                const SampleGrid& grid) {
  using op::Products;
  ProductsSizes sizes;
  const auto size_of = [&](const Field& field) {
    Size size = fit(field);
    sizes.is_open = sizes.is_open || !size.known();
    return size;
  };
  const auto operand_of = [&](const std::function<Products::Operand(const Products&)>& operand) {
    Operand own = {size_of([&](const Products& p) { return operand(p).offset; })};
    for (size_t axis = 0; axis < operand(products).strides.size(); ++axis)
      own.strides.push_back(size_of([&](const Products& p) { return operand(p).strides[axis]; }));
    return own;
  };
  for (size_t axis = 0; axis < products.batch.size(); ++axis)
    sizes.batch.push_back(size_of([&](const Products& p) { return p.batch[axis]; }));
  sizes.rows = size_of(&Products::rows);
  sizes.left = operand_of(&Products::left);
  for (size_t i = 0; i < products.products.size(); ++i) {
    const Size depth = size_of([&](const Products& p) { return p.products[i].depth; });
    const Size columns = size_of([&](const Products& p) { return p.products[i].columns; });
    sizes.products.push_back({depth, columns, grid.MostOf(depth), grid.MostOf(columns),
                              operand_of([&](const Products& p) { return p.products[i].right; })});
  }
  for (size_t i = 0; i < products.extras.size(); ++i)
    sizes.extras.push_back(operand_of([&](const Products& p) { return p.extras[i]; }));
  return sizes;
}

ProductsSizes ProductsSizes::Of(const op::Products& products) {
  return Of(products, [&](const Field& field) { return Size(field(products)); }, SampleGrid());
}

}  // namespace hone
