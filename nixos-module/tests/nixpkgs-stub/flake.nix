{
  description = "Stands in for nixpkgs, so that scripts/check-nix can evaluate the flake offline";

  outputs =
    _:
    let
      genAttrs = names: value: builtins.listToAttrs (map (name: { inherit name; value = value name; }) names);

      lib = {
        inherit genAttrs;
        getDev = package: package;
        getLib = package: package;
        importTOML = file: builtins.fromTOML (builtins.readFile file);
        optionalString = condition: text: if condition then text else "";
        platforms.linux = [ ];
        fileset = {
          toSource = { root, fileset }: builtins.deepSeq fileset root;
          difference = kept: dropped: [ kept dropped ];
          unions = sets: sets;
          maybeMissing = path: path;
        };
      };

      packagesFor =
        system:
        let
          # It cannot be built. Its arguments are evaluated, so a mistake in them shows.
          fake = name: arguments: builtins.seq (builtins.toJSON arguments) (derivation {
            inherit name system;
            builder = "/bin/false";
          });

          tools = [
            "cacert" "clippy" "deadnix" "elfutils" "installShellFiles" "libbpf" "linuxHeaders" "pkg-config"
            "rustfmt" "shellcheck" "statix" "zlib"
          ];

          pkgs = genAttrs tools (name: fake name { }) // {
            inherit lib;
            callPackage =
              file: overrides:
              import file (builtins.intersectAttrs (builtins.functionArgs (import file)) pkgs // overrides);
            buildPackages = {
              llvmPackages.clang-unwrapped = fake "clang" { };
              writeShellScript = fake;
            };
            stdenv = {
              buildPlatform.canExecute = _: true;
              hostPlatform = { };
            };
            rustPlatform.buildRustPackage =
              arguments:
              fake arguments.pname (removeAttrs arguments [ "passthru" ]) // { inherit (arguments) version; };
            dockerTools.buildLayeredImage = fake "image";
            mkShell = fake "shell";
            runCommand = name: arguments: script: fake name [ arguments script ];
            testers.runNixOSTest = file: fake "test" (import file);
          };
        in
        pkgs;
    in
    {
      inherit lib;
      legacyPackages = genAttrs [ "x86_64-linux" "aarch64-linux" ] packagesFor;
    };
}
