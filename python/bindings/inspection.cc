// A run's history, and a SavedModel's signatures.

#include <tfkeep/checkpoint_analysis.h>
#include <tfkeep/signatures.h>

#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

nb::list texts_of(const Strings& names) {
  nb::list texts;
  for (const std::string& name : names) texts.append(text_of(name));
  return texts;
}

nb::tuple history_row(const HistoryEntry& entry) {
  nb::list growing;
  for (const Growth& growth : entry.growing) {
    growing.append(nb::make_tuple(text_of(growth.key), text_of(growth.name), growth.norm_before,
                                  growth.norm, growth.largest_norm));
  }
  return nb::make_tuple(entry.checkpoint.path, entry.step_or_number(), entry.norm, growing,
                        texts_of(entry.with_nan), texts_of(entry.with_infinity),
                        entry.fault ? text_of(entry.fault->what()) : nb::none());
}

nb::list argument_rows(const std::vector<Signature::Argument>& arguments) {
  nb::list rows;
  for (const Signature::Argument& argument : arguments) {
    rows.append(nb::make_tuple(text_of(argument.name), argument.dtype, argument.shape,
                               argument.layout, text_of(argument.tensor)));
  }
  return rows;
}

}  // namespace

void bind_inspection(nb::module_& module) {
  module.def("history", [](const std::vector<Path>& paths, bool is_folder) {
    const std::vector<HistoryEntry> history =
        blocking([&] { return is_folder ? checkpoint_history(paths.at(0)) : history_of(paths); });
    nb::list rows;
    for (const HistoryEntry& entry : history) rows.append(history_row(entry));
    return rows;
  });
  module.def("signatures", [](const Path& path) {
    nb::list rows;
    for (const TaggedGraph& graph : blocking([&] { return read_signatures(path); })) {
      for (const Signature& signature : graph.signatures) {
        rows.append(nb::make_tuple(text_of(signature.name), texts_of(graph.tags),
                                   text_of(signature.method), argument_rows(signature.inputs),
                                   argument_rows(signature.outputs)));
      }
    }
    return rows;
  });
}

}  // namespace tfkeep::python
