#include "records/example/slice_decoder.h"

#include "records/dataset/frame_buffer.h"

namespace tfkeep::records {

void SliceDecoder::decode(RecordBlock block, const std::filesystem::path& path,
                          const std::function<void(const Batch&)>& visit) {
  while (block.count != 0) {
    const Batch& batch = decoder_.decode(take_front(block, sizer_.rows()), path);
    visit(batch);
    std::size_t present = 0;
    std::size_t used = 0;
    for (const Column& column : batch.columns) {
      const std::size_t count = column.rows.present_count();
      present += count;
      used += count != 0 ? 1 : 0;
    }
    sizer_.learn(batch.rows * batch.columns.size(), present);
    // Keeping the idle columns would now cost more than making the others anew.
    if (batch.columns.size() > 4 * used + 256) {
      decoder_ = {};
      decoder_.refuse_unknown_fields();
    }
  }
}

}  // namespace tfkeep::records
