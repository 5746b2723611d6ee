#include "formats/text/json/json_writer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace tfkeep::test {
namespace {

using namespace formats;

TEST(JsonWriter, KeepsNumbersExactAndValid) {
  std::string out;
  JsonWriter json(out);
  json.begin_object().key("floats").array(std::vector{0.1F, 1.0F, -0.0F, 1e30F, NAN, -INFINITY});
  json.field("count", ~std::uint64_t{0}).field("ok", true).end_object();
  EXPECT_EQ(out, R"({"floats":[0.1,1.0,-0.0,1e+30,"NaN","-Infinity"],)"
                 R"("count":18446744073709551615,"ok":true})");
}

TEST(JsonWriter, LosesNoByteOfTextOrData) {
  std::string out;
  JsonWriter json(out);
  json.begin_array().value("é\"\n\x1b\xff").bytes("é").bytes("\xff").bytes("\xff\xfe\xfd\xfc\xfb");
  json.end_array();
  EXPECT_EQ(out, R"(["é\"\n\u001b\udcff","é",{"base64":"/w=="},{"base64":"//79/Ps="}])");
}

}  // namespace
}  // namespace tfkeep::test
