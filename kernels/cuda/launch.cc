#include "kernels/cuda/launch.h"

#include <tfkeep/ops.h>

#include <numeric>

namespace tfkeep::kernels::cuda {
namespace {

template <class T>
void group_by_row(const Job<T>& job, const typename Launch<T>::Upload& upload,
                  BlockJob<T>& planned) {
  const Unique distinct = unique_with_counts(Tensor::view_of(job.rows), DType::Int64);
  const auto rows = distinct.values.values<std::int64_t>();
  const auto counts = distinct.counts.values<std::int64_t>();
  const auto groups = distinct.indices.values<std::int64_t>();

  std::vector<std::int64_t> table(2 * rows.size() + 1 + groups.size());
  std::int64_t* starts = std::ranges::copy(rows, table.data()).out;
  std::int64_t* entries = starts + rows.size() + 1;
  // Each start begins as the end of its group, and moves back as the group fills from behind.
  std::partial_sum(counts.begin(), counts.end(), starts);
  starts[rows.size()] = std::ssize(groups);
  for (std::size_t entry = groups.size(); entry-- > 0;)
    entries[--starts[groups[entry]]] = static_cast<std::int64_t>(entry);

  planned.cells = rows.size() * job.length;
  planned.row_length = job.length;
  planned.rows = upload(table);
  planned.starts = planned.rows + (starts - table.data());
  planned.entries = planned.rows + (entries - table.data());
}

}  // namespace

template <class T>
Launch<T>::Launch(std::span<const Job<T>> given, const Upload& upload) {
  for (const Job<T>& job : given) {
    BlockJob<T> planned{.pass = job.pass, .first_block = blocks, .cells = job.length};
    if (job.rows.empty()) {
      bool aligned = true;
      job.pass.for_each_array([&](const Floats& floats) { aligned &= holds_packets<T>(floats); });
      planned.packed_cells = aligned ? job.length - job.length % packet_size<T> : 0;
    } else {
      group_by_row(job, upload, planned);
    }
    blocks += (planned.cells + block_cells - 1) / block_cells;
    mixes_types |= job.mixes_types();
    jobs.push_back(planned);
  }
}

template struct Launch<float>;
template struct Launch<double>;

}  // namespace tfkeep::kernels::cuda
