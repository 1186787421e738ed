#include "src/kernels/layers/halo_kernel.h"

#include "src/kernels/codegen/copies.h"
#include "src/kernels/parts/packed_layout.h"

namespace hone {

KernelCode MakeHaloKernel(const ViewedImages& input) {
  const auto emit = [input](VectorBuilder& v, const KernelArguments& arguments) {
    const auto fill = [&](Index start, int64_t bytes) {
      EmitFill(v, HONE_HEADER_FIELD(arguments, input_padding), 4, arguments.operands[kConvInput] + start, bytes);
    };
    const auto end_of_row = [&](auto image, auto row) { return input.Offset(image, row, decltype(row)(input.width)); };
    const int64_t last_row = input.height - 1;
    const int64_t end_of_first_image = end_of_row(int64_t{0}, last_row);
    const int64_t end_of_last_image = end_of_row(input.batch - 1, last_row);

    fill(0, input.Offset<int64_t>(0, 0, 0));
    v.For(input.batch, [&](Index image) {
      v.For(last_row, [&](Index row) {
        fill(end_of_row(image, row), (input.row_places() - input.width) * input.pixel_stride());
      });
    });
    v.For(input.batch - 1, [&](Index image) {
      fill(end_of_row(image, Index(last_row)), input.Offset<int64_t>(1, 0, 0) - end_of_first_image);
    });
    fill(end_of_last_image, input.elements() - end_of_last_image);
  };
  return {.operand_count = kConvWeights + 1, .emit = emit};
}

}  // namespace hone
