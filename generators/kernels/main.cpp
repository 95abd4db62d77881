// A generator program. With `--signatures HEADER` it writes the C++ type of each of its kernels,
// and with any other arguments it is Halide's usual command.
#include <Halide.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>

namespace {

using Halide::Internal::ArgInfoDirection;
using Halide::Internal::ArgInfoKind;
using Halide::Internal::GeneratorRegistry;

// Halide's own header would cost the kernel's lowering, and a process for each kernel.
std::string signature_of(const std::string& kernel) {
  const Halide::GeneratorContext any_target{Halide::Target("x86-64-linux")};
  const auto arguments = GeneratorRegistry::create(kernel, any_target)->arginfos();
  // A GPU's kernels are compiled with user_context.
  std::string list = kernel.starts_with("gpu_") ? "const void* /*context*/" : "";
  for (const auto direction : {ArgInfoDirection::Input, ArgInfoDirection::Output}) {
    for (const auto& argument : arguments) {
      if (argument.dir != direction) continue;
      const std::string type = argument.kind == ArgInfoKind::Scalar
                                   ? Halide::type_to_c_type(argument.types.at(0), false)
                                   : "halide_buffer_t*";
      // A tuple is a buffer for each of its members.
      for (size_t i = 0; i < std::max<size_t>(argument.types.size(), 1); ++i)
        list += (list.empty() ? "" : ", ") + type + " /*" + argument.name + "*/";
    }
  }
  return "using " + kernel + " = int(" + list + ");\n";
}

int write_signatures(const char* path) {
  std::ofstream header(path);
  header << "#pragma once\n\n#include <stdint.h>\n\nstruct halide_buffer_t;\n\n"
         << "namespace extattn::signatures {\n";
  for (const std::string& kernel : GeneratorRegistry::enumerate()) header << signature_of(kernel);
  header << "}  // namespace extattn::signatures\n";
  return header.flush() ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) {
  if (count == 3 && std::string_view(arguments[1]) == "--signatures")
    return write_signatures(arguments[2]);
  return Halide::Internal::generate_filter_main(count, arguments);
}
