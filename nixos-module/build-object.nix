# Compiles one .bpf.c file. The result is the object file itself.
{
  lib,
  stdenv,
  buildPackages,
  callPackage,
  runCommand,
}:

{
  src,
  name ? lib.removeSuffix ".c" (builtins.unsafeDiscardStringContext (baseNameOf src)) + ".o",
  includes ? [ ],
  flags ? [ ],
}:

let
  clang = callPackage ./clang.nix { };
  arch = if stdenv.hostPlatform.isx86 then "x86" else stdenv.hostPlatform.linuxArch;
  arguments = map (directory: "-I${directory}") includes ++ flags;
in
runCommand name { nativeBuildInputs = [ buildPackages.llvmPackages.llvm ]; } ''
  ${clang} -O2 -g -Wall -target bpf -D__TARGET_ARCH_${arch} ${lib.escapeShellArgs arguments} -c ${src} -o $out
  # DWARF would keep the compiler in the system's closure. BTF stays.
  llvm-strip --strip-debug $out
''
