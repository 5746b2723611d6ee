// Payloads of any content, read and written one by one.

#include <tfkeep/dataset.h>

#include <mutex>

#include "base/threads/gate.h"
#include "python/bindings/bindings.h"

namespace tfkeep::python {
namespace {

/// An iterator that threads may share, which a generator is not.
class Payloads {
 public:
  explicit Payloads(Dataset dataset) : dataset_(std::move(dataset)) {}

  /// Python's `__next__`, as a slot: a bound method would cost more than reading a small record.
  static PyObject* next(PyObject* self) noexcept {
    Payloads& payloads = *nb::inst_ptr<Payloads>(self);
    while (payloads.unread_ == payloads.end_) {
      // Through Python, which turns the library's errors into its own.
      const nb::object has_more = nb::steal(PyObject_CallMethod(self, "refill", nullptr));
      if (!has_more.is(Py_True)) return nullptr;
    }
    const std::span<const std::byte> payload = *payloads.unread_;
    ++payloads.unread_;
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(payload.data()),
                                     std::ssize(payload));
  }

  /// False at the end.
  bool refill() {
    const auto lock = computing([&] { return std::unique_lock(gate_); });
    if (unread_ != end_) return true;  // Another thread has done it.
    const RecordBlock block = blocking([&] { return next_block(); });
    unread_ = block.begin();
    end_ = block.end();
    return block.count != 0;
  }

 private:
  RecordBlock next_block() {
    for (;;) {
      if (const auto block = reader_ ? reader_->next_block() : std::nullopt) return *block;
      if (reader_) dataset_.require_record_count(opened_ - 1, reader_->count());
      reader_.reset();
      if (opened_ == dataset_.files().size()) return {};
      reader_ = dataset_.open(opened_);
      ++opened_;
    }
  }

  // The gate guards the reading, and the GIL the two positions in the block that was read last.
  Gate gate_{"the iterator of records"};
  Dataset dataset_;
  std::size_t opened_ = 0;
  std::optional<RecordReader> reader_;
  RecordBlock::Iterator unread_{};
  RecordBlock::Iterator end_{};
};

}  // namespace

void bind_record_streams(nb::module_& module) {
  static const PyType_Slot iterator_slots[] = {
      {Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
      {Py_tp_iternext, reinterpret_cast<void*>(Payloads::next)},
      {}};
  nb::class_<Payloads>(module, "Payloads", nb::type_slots(iterator_slots))
      .def_static("of", [](const Dataset& dataset) { return new Payloads(dataset); })
      .def("refill", &Payloads::refill);

  nb::class_<RecordWriter>(module, "RecordWriter")
      .def_static("create",
                  [](const Path& path, nb::dict keywords) {
                    const WriteOptions options = write_options(keywords);
                    return blocking([&] { return RecordWriter(path, options); });
                  })
      .def("write",
           [](RecordWriter& writer, const nb::bytes& record) {
             const auto payload = bytes_in(record);
             computing([&] { writer.write(payload); });
           })
      .def("close", [](RecordWriter& writer) { blocking([&] { writer.close(); }); })
      .def("abandon",
           [](RecordWriter& writer) { return computing([&] { return writer.abandon(); }); });
}

}  // namespace tfkeep::python
