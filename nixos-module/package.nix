{
  lib,
  stdenv,
  callPackage,
  rustPlatform,
  installShellFiles,
  pkg-config,
  elfutils,
  zlib,
}:

rustPlatform.buildRustPackage {
  pname = "bpfapp";
  inherit ((lib.importTOML ../Cargo.toml).workspace.package) version;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.difference ../. (
      lib.fileset.unions (
        map lib.fileset.maybeMissing [ ./. ../.git ../docs ../flake.lock ../flake.nix ../target ]
      )
    );
  };
  cargoLock.lockFile = ../Cargo.lock;

  nativeBuildInputs = [ installShellFiles pkg-config ];
  buildInputs = [ elfutils zlib ];

  # The tests need objects that cargo does not build, and many need root.
  doCheck = false;

  postInstall = ''
    install -Dm644 -t $out/lib/systemd/system dist/systemd/*.service
    install -Dm644 -t $out/lib/udev/rules.d dist/udev/*.rules
    install -Dm644 -t $out/share/dbus-1/system.d dist/dbus/*.conf
    install -Dm644 -t $out/share/polkit-1/actions dist/polkit/*.policy

    sed -i "s|/usr/bin/bpfapp|$out/bin/bpfapp|g" $out/lib/systemd/system/* $out/lib/udev/rules.d/*
    if grep -rE '/usr/s?bin/' $out/lib $out/share; then
      echo "NixOS lacks these paths: replace them in package.nix" >&2
      exit 1
    fi
  ''
  + lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
    $out/bin/bpfappctl man man-pages
    $out/bin/bpfappd --man >man-pages/bpfappd.1
    installManPage man-pages/*

    mkdir -p $out/share/bpfapp
    $out/bin/bpfappctl schema >$out/share/bpfapp/drop-in.schema.json

    for shell in bash fish zsh; do
      $out/bin/bpfappctl completions $shell >bpfappctl.$shell
    done
    installShellCompletion bpfappctl.{bash,fish,zsh}
  '';

  passthru.buildObject = callPackage ./build-object.nix { };

  meta = {
    description = "Keeps eBPF applications loaded and attached as their files declare";
    mainProgram = "bpfappctl";
    platforms = lib.platforms.linux;
  };
}
