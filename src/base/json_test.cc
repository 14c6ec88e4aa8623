#include "base/json.h"

#include "base/toml.h"
#include "base/yaml.h"
#include "base/yaml_tree.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Json, KeepsOrderAnd64BitNumbers) {
  const std::string text = R"({"z":18446744073709551615,"a":-9223372036854775808})";
  EXPECT_EQ(to_text(parse_json("\xef\xbb\xbf" + text, "f")), text);
}

TEST(Documents, ASyntaxErrorNamesItsPlace) {
  EXPECT_THAT(error_of([] { parse_json("{\n  \"a\": 1,\n}", "f"); }), HasSubstr("f:3:1: not valid JSON"));
  EXPECT_THAT(error_of([] { parse_toml("a = 1\nb = ?", "f"); }), HasSubstr("f:2:5: not valid TOML"));
  EXPECT_THAT(error_of([] { parse_yaml("a: 1\nb: c: d", "f"); }), HasSubstr("f:2:5: not valid YAML"));
  EXPECT_THAT(error_of([] { parse_toml("\xff\xfe", "f"); }), HasSubstr("UTF-16"));
}

TEST(Documents, DeepNestingAndAliasBombsAreRefused) {
  EXPECT_THAT(error_of([] { parse_json(std::string(100000, '['), "f"); }), HasSubstr("nests deeper"));
  EXPECT_THAT(error_of([] { parse_toml(join(Strings(100000, "a"), ".") + "=1", "f"); }), HasSubstr("nests deeper"));
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 40; ++i) bomb += concat("a", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  EXPECT_THAT(error_of([&] { parse_yaml(bomb, "f"); }), HasSubstr("expands past the limit"));
}

TEST(Documents, NestingIsRefusedHoweverItIsWritten) {
  const auto dotted = join(Strings(200000, "a"), ".");
  const auto fifty = join(Strings(50, "a"), ".");
  for (const auto& text : {concat("x = {", dotted, " = 1}"), concat("['='.", dotted, "]"),
                           concat("[", fifty, "]\n", fifty, " = {", fifty, " = 1}")}) {
    EXPECT_THAT(error_of([&] { parse_toml(text, "f"); }), HasSubstr("nests deeper"));
  }
  EXPECT_EQ(parse_toml(concat("x = '''\n", dotted, "''' # ", dotted), "f"), (Json{{"x", dotted}}));
  EXPECT_THAT(error_of([] { parse_yaml(std::string(5000, '['), "f"); }), HasSubstr("nests deeper"));
  const auto deepest = std::string(100, '[') + std::string(100, ']');
  EXPECT_EQ(to_text(parse_json(deepest, "f")), deepest);
  EXPECT_THAT(error_of([&] { parse_json(concat("[", deepest, "]"), "f"); }), HasSubstr("nests deeper"));
}

TEST(Documents, AnObjectOfManyKeysIsReadAtOnce) {
  std::string json = "{", toml, yaml;
  for (int i = 100000; i < 200000; ++i) {
    json += concat("\"k", i, "\":1,");
    toml += concat("k", i, "=1\n");
    yaml += concat("k", i, ": 1\n");
  }
  json.back() = '}';
  const auto seconds_for = [](const auto& parse, const std::string& text) {
    const auto start = std::clock();
    EXPECT_EQ(parse(text, "f").size(), 100000);
    return (std::clock() - start) / CLOCKS_PER_SEC;
  };
  EXPECT_LT(seconds_for(parse_json, json), 10);
  EXPECT_LT(seconds_for(parse_toml, toml), 10);
  EXPECT_LT(seconds_for(parse_yaml, yaml), 10);
}

TEST(Json, IsReadAsTheLibraryReadsIt) {
  std::string many = "{";
  for (int i = 0; i < 100; ++i) many += concat("\"k", i % 70, "\":", i, ",");
  for (const auto& text :
       Strings{many + R"("":{}})", R"({"a":1,"b":[[],{"c":[1.5,null]},"x",true],"a":{"d":-2}})", "7"}) {
    EXPECT_EQ(to_text(parse_json(text, "f")), to_text(Json::parse(text)));
  }
  EXPECT_THAT(error_of([] { parse_json("[1e999]", "f"); }), HasSubstr("too large"));
  EXPECT_THAT(error_of([] { parse_json("{} x", "f"); }), HasSubstr("f:1:4: not valid JSON"));
  EXPECT_THAT(error_of([] { parse_json("", "f"); }), HasSubstr("f:1:1: not valid JSON"));
}

TEST(Yaml, MergesYieldToOwnKeysAndToEarlierMerges) {
  const auto document = parse_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}\nd: {<<: *b}", "f");
  EXPECT_EQ(to_text(document["c"]), R"({"y":1,"z":2,"x":3})");
  EXPECT_EQ(document["d"], document["b"]);
  EXPECT_THAT(error_of([] { parse_yaml("<<: [1]", "f"); }), HasSubstr("f:1:1: not valid YAML"));
}

TEST(Json, AGrowingObjectLeavesWhatIsInItWhereItIs) {
  Json object = {{"list", {1, 2, 3}}};
  const auto* first = &object["list"][0];
  for (int i = 0; i < 100; ++i) object[concat("key", i)] = i;
  EXPECT_EQ(&object["list"][0], first);
  EXPECT_EQ(object.size(), 101);
  EXPECT_FALSE(object.emplace("key7", 0).second);
  EXPECT_EQ(object["key7"], 7);
}

TEST(Yaml, AFileAsPeopleSaveItIsReadOrItsFaultNamed) {
  EXPECT_EQ(parse_yaml("a: 1\rb: 2\r", "f"), (Json{{"a", 1}, {"b", 2}}));
  EXPECT_THAT(error_of([] { parse_yaml("```yaml\na: 1\n```\n", "f"); }), HasSubstr("Markdown"));
  EXPECT_THAT(error_of([] { parse_yaml("a:\xc2\xa0x\nb: 2\n", "f"); }), HasSubstr("no-break"));
}

TEST(Yaml, ScalarsAliasesAndEncodingsAreRead) {
  EXPECT_EQ(to_text(parse_yaml("[~, null, 'null', !!str 1, 0x10, 010, True, &a x, *a, &a {k: [v]}, *a]\n---\n]", "f")),
            R"([null,null,"null","1",16,8,true,"x","x",{"k":["v"]},{"k":["v"]}])");
  for (const auto& text : Strings{"\xef\xbb\xbfk: 1\r\n",
                                  {"\xff\xfek\0:\0 \0"
                                   "1\0",
                                   10},
                                  {"\xfe\xff\0k\0:\0 \0"
                                   "1",
                                   10}})
    EXPECT_EQ(parse_yaml(text, "f"), (Json{{"k", 1}}));
  EXPECT_EQ(parse_yaml("# caf\xe9\nk: 1", "f"), (Json{{"k", 1}}));
  const auto euros = join(Strings(50'000, "\u20ac"), "");
  EXPECT_EQ(parse_yaml(euros, "f"), euros);
  EXPECT_EQ(parse_yaml({}, "f"), Json());
  EXPECT_THAT(error_of([] { parse_yaml("a: 1\nb: *c", "f"); }), HasSubstr("f:2:4: not valid YAML: no anchor"));
  EXPECT_THAT(error_of([] { parse_yaml("a: 1\nb: \x01", "f"); }), HasSubstr("f:2:4: not valid YAML: control"));
  EXPECT_THAT(error_of([] { parse_yaml("a: [1,\nb: 2\nc: 3\n", "f"); }), HasSubstr("close the ["));
}

TEST(Yaml, JsonValuesInARowAreDocuments) {
  for (const auto* text : {"{\"a\": 1}\n{\"a\": 2}\n", "a: 1\n...\na: 2\n...\n", "[1]\n---\na: 2\n"})
    EXPECT_EQ(YamlTree(text, "f", {100, 100, false}).documents().size(), 2) << text;
}

TEST(Yaml, ALimitIsMetBeforeTheRestIsRead) {
  const auto refusal = [](const std::string& text) { return error_of([&] { parse_yaml(text, "f"); }); };
  const auto items = join(Strings(199'999, "- x"), "\n");
  EXPECT_EQ(refusal(items), "(no error)");
  EXPECT_THAT(refusal(items + "\n- x\n- x\n- ]"), HasSubstr("limit of 200000 values"));
  EXPECT_THAT(refusal(concat("[&a ", std::string(kMiB, 'x'), ", ", join(Strings(16, "*a"), ", "), "]")),
              HasSubstr("or 16 MiB"));
  EXPECT_THAT(refusal(join(Strings(100'001, "&a k: &b v"), "\n")), HasSubstr("limit of 200000 anchors"));
  EXPECT_THAT(refusal("&a [*a]"), HasSubstr("contain each other"));
  const auto nested = [](const char* inner) { return concat(std::string(60, '['), inner, std::string(60, ']')); };
  EXPECT_THAT(refusal(concat("- &a ", nested("x"), "\n- ", nested("*a"))), HasSubstr("nests deeper"));
  EXPECT_THAT(refusal(join(Strings(101, "%TAG ! x"), "\n")), HasSubstr("limit of 100 %TAG"));
}

TEST(Yaml, NestedAndEmptyCollectionsComeBack) {
  const auto document = Json::parse(R"({"a":[[1,[2]],{"b":{"c":null,"d":[]},"e":{}},"x y","x:"],"":"a #b\n\u00e9"})");
  EXPECT_EQ(parse_yaml(to_yaml(document), "f"), document);
}

TEST(Yaml, TextThatLooksLikeSomethingElseStaysText) {
  const Json document = {
      {"names", {"0", "1:1", "0.5.0", "no", "true", "a: b", "--x=#y", ""}}, {"mode", 438}, {"on", true}};
  EXPECT_EQ(parse_yaml(to_yaml(document), "f"), document);
  EXPECT_THAT(to_yaml(document), HasSubstr("\"1:1\""));  // YAML 1.1 would read it as 61
}

}  // namespace
}  // namespace davit
