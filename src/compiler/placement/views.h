// Lets a task write its output in the view that a reader wants, so that the reader need not copy it.
#pragma once

#include "src/compiler/choices/task_calls.h"

namespace hone {

// The tensors that are not dense. Each is written by a task, and read only by tasks that can take its view. Where
// readers want different views, the one that serves most of them is taken.
std::map<TensorId, ViewedImages> ChooseViews(const Graph& graph, const std::map<const Node*, TaskCall>& calls);

}  // namespace hone
