// NumPy's .npy, and the ZIP archive that makes an .npz of them.

#include <tfkeep/convert_records.h>

#include "formats/arrays/npy.h"
#include "formats/compression/zip.h"
#include "storage/output_file.h"
#include "tests/fuzz/target.h"

namespace tfkeep::fuzz::numpy_target {
namespace {

using namespace storage;
using namespace formats;

/// An array from the text of its header, a line end, and its data.
std::string npy_of(std::string_view text) {
  const std::size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
  return std::string(npy_magic) +
         std::string{'\1', '\0', static_cast<char>(length), static_cast<char>(length >> 8)} +
         std::string(text);
}

void write_archive(const Path& path, const Strings& names_and_arrays) {
  OutputFile output(path, replace_if(false));
  ZipWriter zip(output);
  for (std::size_t at = 0; at + 1 < names_and_arrays.size(); at += 2) {
    const std::string array = npy_of(names_and_arrays[at + 1]);
    zip.begin_member(names_and_arrays[at], array.size());
    zip.append(bytes_of(array));
  }
  zip.finish();
  output.commit();
}

void run(std::string_view input, const Path& folder) {
  const unsigned kind = take_choice(input);
  const Path path = folder / "arrays";
  if (kind == 'Z') {
    write_archive(path, parts_of(input));
  } else {
    test::put_file(path, kind == 'A' || kind == 'C' ? npy_of(input) : input);
  }
  read_every_way(path);
  if (kind == 'C') refusal_of([&] { convert_records({path}, folder / "out.tfrecord"); });
}

Strings seeds_from(const Path& file) {
  if (file.extension() != ".npz" && file.extension() != ".npy") return {};
  return {"F" + test::contents_of(file)};
}

const Registration registration(
    "numpy",
    {run,
     seeds_from,
     {"A{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n123456789abc",
      "C{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 1L), }\n12345678",
      "C{'descr': '<U1', 'fortran_order': False, 'shape': (1,), }\n" + test::from_hex("e9 0 0 0"),
      "Z" + joined({"w.npy", "{'descr': '<c8', 'fortran_order': False, 'shape': (), }\n12345678",
                    "__metadata__.npy",
                    "{'descr': '|S9', 'fortran_order': False, 'shape': (), }\n{\"a\":\"b\"}"})}});

}  // namespace
}  // namespace tfkeep::fuzz::numpy_target
