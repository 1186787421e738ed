#include "src/model/import/onnx/node.h"

#include <algorithm>

#include "src/model/import/lowering/shaping.h"

namespace hone {

std::optional<Array> OnnxNode::Numbers(const std::string& name) const {
  if (!Has(name)) return std::nullopt;
  details_.unread.erase(name);
  return details_.numbers.at(name);
}

std::optional<Array> OnnxNode::OneNumber(const std::string& name) const {
  std::optional<Array> value = Numbers(name);
  if (!value || value->size() == 1) return value;
  b.Fail(Invalid("its attribute ", name, " must be one number"));
  return std::nullopt;
}

int64_t OnnxNode::Int(const std::string& name, int64_t absent) const {
  const std::optional<Array> value = OneNumber(name);
  return value ? value->IntAt(0) : absent;
}

float OnnxNode::Float(const std::string& name, float absent) const {
  const std::optional<Array> value = OneNumber(name);
  return value ? value->FloatAt(0) : absent;
}

Shape OnnxNode::Ints(const std::string& name, const Shape& absent) const {
  const std::optional<Array> values = Numbers(name);
  return values ? values->Ints() : absent;
}

std::vector<std::string> OnnxNode::Texts(const std::string& name) const {
  if (!details_.texts.contains(name)) return {};
  details_.unread.erase(name);
  return details_.texts.at(name);
}

std::string OnnxNode::Choice(const std::string& name, const std::vector<std::string>& known) const {
  const std::vector<std::string> given = Texts(name);
  if (given.empty() || given[0].empty()) return known.front();
  if (std::ranges::count(known, given[0]) > 0) return given[0];
  b.Fail(Unsupported(name, " '", given[0], "' is not supported"));
  return known.front();
}

void OnnxNode::Expect(const std::string& name, int64_t only) const {
  if (const int64_t value = Int(name, only); value != only)
    b.Fail(Unsupported(name, "=", value, " is not supported, only ", only));
}

TensorIds OnnxNode::AddBody(const std::string& attribute, const TensorIds& arguments) const {
  details_.unread.erase(attribute);
  return details_.add_body(attribute, arguments);
}

const OnnxSequence* OnnxNode::SequenceBehind(TensorId id) const {
  const auto found = details_.sequences.find(id);
  return found == details_.sequences.end() ? nullptr : &found->second;
}

TensorId OnnxNode::StandInFor(OnnxSequence sequence) const {
  return details_.sequences.emplace(b.Scalar(DType::kBool, 0), std::move(sequence)).first->first;
}

void OnnxNode::Ignore(std::initializer_list<const char*> names) const {
  for (const char* name : names) details_.unread.erase(name);
}

ElementType::Narrowing OnnxNode::NarrowingOfInput(size_t index) const {
  return index < details_.input_narrowings.size() ? details_.input_narrowings[index] : ElementType::kNone;
}

ElementType OnnxNode::TypeOfTensor(const std::string& attribute) const {
  return details_.tensor_types.contains(attribute) ? details_.tensor_types.at(attribute) : ElementType();
}

Shape AxesFrom(const OnnxNode& n, int64_t first) {
  const Shape axes = Iota(n.b.rank(n.in(0)));
  return {axes.begin() + ResolveAxis(n.b, first, std::ssize(axes)).value_or(0), axes.end()};
}

}  // namespace hone
