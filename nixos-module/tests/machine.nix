# The system under test, and those that it switches to.
{ lib, pkgs, ... }:

let
  bpfapp = pkgs.callPackage ../package.nix { };

  # Another store path, without a second compilation.
  moved = pkgs.runCommand "bpfapp-moved" { } ''
    cp -r ${bpfapp} $out
    chmod -R u+w $out
    sed -i "s|${bpfapp}|$out|g" $out/lib/systemd/system/* $out/lib/udev/rules.d/*
  '';
in
{
  imports = [ ../. ];

  services.bpfapp = {
    enable = true;
    settings.audit_interval = 5;

    applications.firewall = {
      bytecode = bpfapp.buildObject {
        src = ../../ebpf/firewall.bpf.c;
        includes = [ ../../ebpf ];
      };
      globals.drop_ipv4 = [ "192.0.2.0/24" ];
      programs.firewall.links = [ { interface = "wire0"; } ];
      requiredBy = [ "guarded.service" ];
    };

    applications.silence = {
      bytecode = bpfapp.buildObject { src = ./silence.bpf.c; };
      programs.silence.links = [ { unit = "silenced"; } ];
    };
  };

  systemd.services = {
    guarded.script = "exec sleep infinity";

    silenced = {
      wantedBy = [ "multi-user.target" ];
      path = [ pkgs.iputils ];
      preStart = "if ping -c1 -W1 127.0.0.1; then exit 1; fi";
      script = "exec sleep infinity";
    };
  };

  system.switch.enable = true;

  specialisation = {
    drop-in.configuration.services.bpfapp.applications.firewall.globals.drop_ipv4 = [ "203.0.113.0/24" ];
    package.configuration.services.bpfapp.package = moved;
    empty.configuration = {
      services.bpfapp.applications = lib.mkForce { };
      systemd.services.silenced.enable = false;
    };
  };
}
