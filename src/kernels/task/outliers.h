// How widely a layer's 8-bit inputs spread. The time of short sums depends on it, so their trials need values that
// spread as real ones do.
#pragma once

#include <map>

#include "src/kernels/task/sample_layer.h"

namespace hone {

// The share of the values that are not among the 128 around their mean. REQUIRES: there are some, and they are bytes.
double ShareOfOutliers(const Array& values);
ValueClass::Outliers ClassifyOutliers(double share);

// What the user's samples showed, by the keys of tasks.
using OutliersOfTasks = std::map<std::string, ValueClass::Outliers>;

// The same layer with weights like trained ones, and inputs that have the outliers of `values`, or few.
// REQUIRES: it is an integer layer from MakeSampleLayer, for these values.
SampleLayer MakeLifelike(SampleLayer sample, const ValueClass& values, uint64_t seed);

}  // namespace hone
