# What applications add to other units. Nothing here may hold a store path: a switch restarts a
# unit whose text has changed.
{ config, lib, ... }:

let
  cfg = config.services.bpfapp;

  parseUnit =
    unit:
    let
      suffixes = "service|socket|target|slice|scope|mount|automount|swap|timer|path|device";
      parts = builtins.match "(.+)\\.(${suffixes})" unit;
    in
    if parts == null then
      { name = unit; type = "service"; }
    else
      { name = lib.head parts; type = lib.last parts; };

  isEnabled = app: app.enable or true;

  linkedUnits =
    app:
    let
      links = lib.concatMap (program: program.links or [ ]) (lib.attrValues (app.programs or { }));
    in
    lib.optionals (isEnabled app) (lib.catAttrs "unit" links);

  # Gives { UNIT = [ APPLICATION ... ]; } for the units of one type, named without their suffix.
  applicationsByUnit =
    unitsOf: type:
    let
      pairsOf =
        name: app:
        map (unit: { ${unit.name} = name; }) (
          lib.filter (unit: unit.type == type) (map parseUnit (unitsOf app))
        );
    in
    builtins.zipAttrsWith (_: lib.unique) (lib.concatLists (lib.mapAttrsToList pairsOf cfg.applications));

  bind = names: rec {
    bindsTo = map (name: "bpfapp@${name}.service") names;
    after = bindsTo;
  };

  settleCommand = names: "+/run/current-system/sw/bin/bpfappctl settle --unit %n ${toString names}";

  settle = type: names: {
    wants = [ "bpfappd.service" ];
    after = [ "bpfappd.service" ];
    # Ahead of mkBefore too.
    "${type}Config".ExecStartPre = lib.mkOrder 0 [ (settleCommand names) ];
  };

  bound = type: lib.mapAttrs (_: bind) (applicationsByUnit (app: app.requiredBy) type);
  settled = type: lib.mapAttrs (_: settle type) (applicationsByUnit linkedUnits type);

  # Another module can drop the command, with mkForce or with the "" that makes systemd clear a list.
  settlesFirst =
    type:
    lib.mapAttrsToList (
      unit: names:
      let
        declared = lib.toList config.systemd."${type}s".${unit}."${type}Config".ExecStartPre;
        effective = lib.foldl' (kept: next: if next == "" then [ ] else kept ++ [ next ]) [ ] declared;
      in
      {
        assertion = lib.take 1 effective == [ (settleCommand names) ];
        message = ''
          services.bpfapp: ${unit}.${type} would start before its programs are attached, because its
          ExecStartPre is overridden. Make this its first command: ${settleCommand names}
        '';
      }
    ) (applicationsByUnit linkedUnits type);

  canBeRequired = name: app: [
    {
      assertion = isEnabled app || app.requiredBy == [ ];
      message = ''
        services.bpfapp.applications.${name} is disabled, so ${toString app.requiredBy} could never
        start. Enable it, or empty its requiredBy.
      '';
    }
    {
      assertion = lib.all (unit: lib.elem (parseUnit unit).type [ "service" "socket" "target" ]) app.requiredBy;
      message = ''
        services.bpfapp.applications.${name}.requiredBy takes only services, sockets and targets.
        Give any other unit BindsTo= and After= on bpfapp@${name}.service.
      '';
    }
  ];
in
{
  config = lib.mkIf cfg.enable {
    assertions =
      lib.concatLists (lib.mapAttrsToList canBeRequired cfg.applications)
      ++ lib.concatMap settlesFirst [ "service" "socket" ];

    systemd = {
      services = lib.mkMerge [ (bound "service") (settled "service") ];
      sockets = lib.mkMerge [ (bound "socket") (settled "socket") ];
      targets = bound "target";
    };
  };
}
