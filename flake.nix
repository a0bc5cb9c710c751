{
  description = "Keeps eBPF applications loaded and attached as their files declare";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixpkgs-unstable";

  outputs =
    { self, nixpkgs }:
    let
      forEachSystem =
        outputs:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: outputs nixpkgs.legacyPackages.${system} self.packages.${system}
        );
    in
    {
      nixosModules.default.imports = [ ./nixos-module ];

      overlays.default = final: prev: {
        bpfapp = final.callPackage ./nixos-module/package.nix { };
      };

      packages = forEachSystem (
        pkgs: own: {
          default = own.bpfapp;
          bpfapp = pkgs.callPackage ./nixos-module/package.nix { };
          image = pkgs.callPackage ./nixos-module/image.nix { inherit (own) bpfapp; };
        }
      );

      devShells = forEachSystem (
        pkgs: own: {
          default = pkgs.mkShell {
            inputsFrom = [ own.bpfapp ];
            packages = with pkgs; [ clippy deadnix rustfmt shellcheck statix ];
            # For ebpf/Makefile.
            CLANG = pkgs.callPackage ./nixos-module/clang.nix { };
          };
        }
      );

      checks = forEachSystem (
        pkgs: own: {
          inherit (own) bpfapp image;
          vm = pkgs.testers.runNixOSTest ./nixos-module/tests/vm.nix;
          lint = pkgs.runCommand "bpfapp-lint" { nativeBuildInputs = with pkgs; [ deadnix statix ]; } ''
            cd ${self}
            statix check
            deadnix --fail --no-lambda-arg
            touch $out
          '';
        }
      );
    };
}
