# services.bpfapp: the options, the daemon and its files.
{ config, lib, pkgs, ... }:

let
  inherit (lib) mkOption types;

  cfg = config.services.bpfapp;
  toml = pkgs.formats.toml { };

  application = types.submodule {
    freeformType = toml.type;
    options = {
      requiredBy = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "nginx.service" ];
        description = ''
          Services, sockets and targets that may run only while this application is enforced.
          A name with no suffix is a service's.
        '';
      };
      doCheck = mkOption {
        type = types.bool;
        default = true;
        description = ''
          Whether to run {command}`bpfappctl check` on the drop-in when the system is built.
          Turn it off if the object is not in the Nix store.
        '';
      };
    };
  };

  canCheck = pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform;

  addDropIn =
    name: app:
    let
      source = toml.generate "bpfapp-drop-in.toml" (removeAttrs app [ "requiredBy" "doCheck" ]);
      file = "$out/${lib.escapeShellArg name}.toml";
    in
    ''
      cp ${source} ${file}
      ${lib.optionalString (app.doCheck && canCheck) "${cfg.package}/bin/bpfappctl check --offline ${file}"}
    '';

  # One directory, so that a switch replaces all drop-ins at once. It exists even when empty: the
  # daemon takes a missing directory for an accident, and keeps the applications that were in it.
  dropIns = pkgs.runCommand "bpfapp-apps.d" { preferLocalBuild = true; } ''
    mkdir $out
    ${lib.concatStrings (lib.mapAttrsToList addDropIn cfg.applications)}
  '';

  settings = toml.generate "bpfapp-daemon.toml" cfg.settings;
in
{
  imports = [ ./dependants.nix ];

  options.services.bpfapp = {
    enable = lib.mkEnableOption "bpfapp, the eBPF application manager";

    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ./package.nix { };
      defaultText = lib.literalMD "bpfapp, built with the system's nixpkgs";
      description = "The package that holds the programs and their units.";
    };

    settings = mkOption {
      type = types.submodule {
        freeformType = toml.type;
        options.watch = mkOption {
          type = types.bool;
          default = false;
          description = ''
            Whether to apply drop-ins as soon as they change, and not only at a reload. A switch
            changes them before systemd has read the new units, so with this on, a new link to a
            unit can leave its application unenforced for a moment and stop the units that need it.
          '';
        };
      };
      default = { };
      example.audit_interval = 30;
      description = "The contents of {file}`/etc/bpfapp/daemon.toml`.";
    };

    applications = mkOption {
      type = types.attrsOf application;
      default = { };
      example = lib.literalExpression ''
        {
          firewall = {
            bytecode = config.services.bpfapp.package.buildObject { src = ./firewall.bpf.c; };
            programs.firewall.links = [ { interface = "eth*"; } ];
            requiredBy = [ "nginx.service" ];
          };
        }
      '';
      description = ''
        The applications to run. All keys but `requiredBy` and `doCheck` go into
        {file}`/etc/bpfapp/apps.d/NAME.toml` as they are.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = map (name: {
      assertion = builtins.match "[A-Za-z0-9_@][A-Za-z0-9_@.-]{0,63}" name != null;
      message = ''
        services.bpfapp.applications: "${name}" cannot name an application.
        Use up to 64 letters, digits and _ - . @, with no . or - first.
      '';
    }) (lib.attrNames cfg.applications);

    environment = {
      # polkit finds its actions here, and dependants.nix finds bpfappctl.
      systemPackages = [ cfg.package ];
      # /etc/bpfapp itself stays a real directory, since the daemon writes control.d in it.
      etc."bpfapp/apps.d".source = dropIns;
      etc."bpfapp/daemon.toml".source = settings;
    };

    services.dbus.packages = [ cfg.package ];
    services.udev.packages = [ cfg.package ];

    systemd = {
      packages = [ cfg.package ];

      services.bpfappd = {
        # NixOS ignores a packaged unit's [Install] section.
        wantedBy = [ "sysinit.target" ];
        path = [ config.systemd.package ];
        reloadTriggers = [ dropIns settings ];
        # Otherwise nothing would follow new interfaces for the whole of the activation.
        stopIfChanged = false;
      };

      # Its command holds the package's path, and restarting it would stop all that is bound to it.
      services."bpfapp@".restartIfChanged = false;
    };
  };
}
