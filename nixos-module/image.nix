{ dockerTools, bpfapp }:

dockerTools.buildLayeredImage {
  name = "bpfapp";
  tag = bpfapp.version;
  contents = [ bpfapp ];
  config = {
    Cmd = [ "bpfappd" ];
    Env = [ "PATH=/bin" ];
  };
}
