#include "inject/compile_cache.h"

#include "inject/cache_tenant.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(CompileCachePaths, AreEachCompilersDefaultUnlessItsVariableIsSet) {
  const auto* passwd = "root:x:0:0::/root:/bin/sh\nann::1000:1000::/home/ann:/bin/sh\n";
  auto paths = default_cache_paths({{"TRITON_HOME", "/x"}, {"XDG_CACHE_HOME", "/c"}}, 1000, passwd);
  EXPECT_FALSE(paths.contains("triton"));
  EXPECT_EQ(paths["cuda"], "/home/ann/.nv/ComputeCache");
  EXPECT_EQ(paths["inductor"], "/tmp/torchinductor_ann");
  EXPECT_EQ(paths["vllm"], "/c/vllm/torch_compile_cache");
  EXPECT_EQ(default_cache_paths({}, 7, passwd)["inductor"], "/tmp/torchinductor_uid_7");
  EXPECT_EQ(default_cache_paths({{"USER", "../../etc"}}, 7, passwd)["inductor"], "/tmp/torchinductor_.._.._etc");
}

TEST(CompileCacheTenant, IsTheRepositoryWhateverTheTagAndNeverAllImagesRunById) {
  EXPECT_EQ(repository_of("docker.io/library/app:1@sha256:ab"), "app");
  EXPECT_EQ(repository_of("registry.test:5000/team/app"), "registry.test:5000/team/app");
  EXPECT_NE(repository_of("sha256:ab"), repository_of("sha256:cd"));
}

TEST(CompileCacheTenant, IsNotTakenFromAnImagesAnnotationsUnderPodman) {
  HookTarget target{"id",
                    1,
                    "/root",
                    {{"annotations",
                      {{"io.kubernetes.cri.sandbox-namespace", "bank"},
                       {"io.kubernetes.cri.sandbox-uid", "1"},
                       {"io.kubernetes.cri.image-name", "app:1"}}}}};
  EXPECT_EQ(tenant_of(target).scope, "namespace bank");
  target.config["linux"]["cgroupsPath"] = "machine.slice:libpod:id";
  EXPECT_THAT(error_of([&] { tenant_of(target); }), HasSubstr("does not say which image"));
}

}  // namespace
}  // namespace davit
