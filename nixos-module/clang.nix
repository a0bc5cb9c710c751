# clang with the headers that eBPF programs include, and no others.
{
  lib,
  buildPackages,
  libbpf,
  linuxHeaders,
}:

let
  # The wrapped clang adds hardening flags that the BPF target rejects.
  clang = buildPackages.llvmPackages.clang-unwrapped;
in
buildPackages.writeShellScript "bpf-clang" ''
  exec ${clang}/bin/clang -nostdinc \
    -isystem ${lib.getLib clang}/lib/clang/*/include \
    -isystem ${lib.getDev libbpf}/include \
    -isystem ${linuxHeaders}/include \
    "$@"
''
