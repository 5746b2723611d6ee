#include <tfkeep/parse_examples.h>

#include <iostream>

int main() {
  tfkeep::RecordWriter writer("squares.tfrecord", {.replace = true});
  for (int n = 0; n < 100; ++n) {
    tfkeep::Example example;
    example.features["n"] = tfkeep::Int64List{n};
    example.features["square"] = tfkeep::FloatList{static_cast<float>(n * n)};
    writer.write(example.serialize());
  }
  writer.close();  // The file gets its name only now.

  tfkeep::ExampleReader reader(tfkeep::Dataset("squares.tfrecord"), {.batch_size = 64});
  while (const auto batch = reader.next()) {
    std::cout << batch->rows << " rows from " << batch->at("n").int64s[0] << '\n';
  }
}
