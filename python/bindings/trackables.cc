// What Python needs to show the library a checkpoint's objects, and to see the stored ones.

#include "python/bindings/trackables.h"

#include <tfkeep/checkpoint.h>
#include <tfkeep/optimizers.h>

namespace tfkeep::python {
namespace {

const TensorInfo* stored_attribute(const StoredNode& node, std::string_view name) {
  const auto& attributes = node.graph->nodes[node.id].attributes;
  const auto found = std::ranges::find(attributes, name, &ObjectGraph::Attribute::name);
  return found == attributes.end() ? nullptr : node.source->find(found->key);
}

std::string stored_string(const StoredNode& node, const TensorInfo& tensor) {
  try {
    return computing([&] { return node.source->read(tensor.name).strings()[0]; });
  } catch (const Error&) {
    *node.read_failure = std::current_exception();
    throw;
  }
}

std::pair<nb::bytes, bool> stored_document(const StoredNode& node) {
  const TensorInfo* state = stored_attribute(node, "py_state");
  const bool is_tensor =
      state != nullptr && state->dtype == DType::String && state->shape.rank() == 0;
  const std::string text =
      is_tensor ? stored_string(node, *state) : node.graph->nodes[node.id].layout;
  return {nb::bytes(text.data(), text.size()), is_tensor};
}

nb::object stored_variable(const StoredNode& node) {
  const TensorInfo* tensor = stored_attribute(node, "VARIABLE_VALUE");
  if (tensor == nullptr) return nb::none();
  tensor->require_readable();
  // Python sets memory aside by this shape, so the files must be able to hold it.
  const std::size_t pieces = node.source->pieces(*tensor).size();
  for (std::size_t piece = 0; piece < pieces; ++piece) node.source->check_piece(*tensor, piece);
  return nb::make_tuple(dtype_name(tensor->dtype), nb::tuple(nb::cast(tensor->shape.sizes())));
}

void bind_stored_node(nb::module_& module) {
  nb::class_<StoredNode>(module, "StoredNode")
      .def("children",
           [](const StoredNode& node) {
             nb::dict children;
             for (const ObjectGraph::Edge& edge : node.graph->nodes[node.id].children)
               children[text_of(edge.name)] =
                   StoredNode{node.source, node.graph, edge.node, node.read_failure};
             return children;
           })
      .def("document", stored_document, "Its Python state and True, or its layout and False.")
      .def("is_bookkeeping",
           [](const StoredNode& node) {
             return node.graph->nodes[node.id].purpose == ObjectGraph::Purpose::Bookkeeping;
           })
      .def("variable", stored_variable, "The dtype and shape of its value, or None.");
  module.def("uninitialized", [](std::string_view dtype, std::vector<std::int64_t> shape) {
    return Tensor::uninitialized(as_dtype(dtype), Shape(std::move(shape)));
  });
}

Trackable& add_to_save(Trackable& parent, const std::string& name, nb::handle array,
                       std::string own_name, bool is_snapshot) {
  const Tensor tensor = to_read(array);
  Trackable& node = track_tensor(parent, name, tensor, std::move(own_name));
  // What is saved of a tensor on a GPU is a copy that only this save has.
  if (is_snapshot || !tensor.device().is_cpu()) node.mark_as_snapshot();
  return node;
}

void bind_trackable(nb::module_& module) {
  nb::class_<Trackable>(module, "Trackable")
      .def("child", &Trackable::child, nb::rv_policy::reference)
      .def("mark_as_container", &Trackable::mark_as_container)
      .def("after_restore",
           [](Trackable& root, const nb::callable& action) {
             root.after_restore([action] { calling_back([&] { action(); }); });
           })
      .def("link", &Trackable::link)
      .def("set_purpose", &Trackable::set_purpose)
      .def("set_layout", &Trackable::set_layout)
      .def("report_missing", &Trackable::report_missing)
      .def("report_mismatch", &Trackable::report_mismatch)
      .def("add_to_save", add_to_save, nb::rv_policy::reference)
      .def(
          "add_to_restore",
          [](Trackable& parent, const std::string& name, nb::handle array, std::string own_name,
             std::string_view path) -> Trackable& {
            return track_tensor(parent, name, to_write(array, path), std::move(own_name));
          },
          nb::rv_policy::reference)
      .def(
          "add_document",
          [](Trackable& parent, const std::string& name, const std::string& text,
             std::string own_name) -> Trackable& {
            // A restore has read it already, to know what else there is.
            return parent.add_state(
                name, [text] { return text; }, [](std::string_view) {}, std::move(own_name));
          },
          nb::rv_policy::reference)
      .def(
          "add_strings",
          [](Trackable& parent, const std::string& name, nb::handle array,
             const nb::callable& check, const nb::callable& put) -> Trackable& {
            const Tensor copy = to_read(array).clone();
            const auto given_copy = [&](const nb::callable& action) {
              return [copy, action] { calling_back([&] { action(copy); }); };
            };
            return parent.add_mirrored(name, copy,
                                       {array.ptr(), [] {}, given_copy(put), given_copy(check)});
          },
          nb::rv_policy::reference)
      .def(
          "add_state",
          [](Trackable& parent, const std::string& name, const nb::object& state) -> Trackable& {
            const auto serialize = [state] {
              return calling_back(
                  [&] { return to_read(state.attr("serialize")()).reshaped({}).strings()[0]; });
            };
            const auto deserialize = [state](std::string_view bytes) {
              calling_back(
                  [&] { state.attr("deserialize")(nb::bytes(bytes.data(), bytes.size())); });
            };
            return parent.add_state(name, serialize, deserialize);
          },
          nb::rv_policy::reference);
}

}  // namespace

void bind_trackables(nb::module_& module) {
  nb::enum_<ObjectGraph::Purpose>(module, "Purpose")
      .value("UNSTATED", ObjectGraph::Purpose::Unstated)
      .value("OPTIMIZER", ObjectGraph::Purpose::Optimizer)
      .value("BOOKKEEPING", ObjectGraph::Purpose::Bookkeeping);
  bind_stored_node(module);
  bind_trackable(module);
}

}  // namespace tfkeep::python
