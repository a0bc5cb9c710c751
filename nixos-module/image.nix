{ dockerTools, cacert, bpfapp }:

dockerTools.buildLayeredImage {
  # As `bpfapp-sync manifests` names it.
  name = "localhost/bpfapp";
  tag = bpfapp.version;
  contents = [ bpfapp cacert ];
  config = {
    Cmd = [ "bpfappd" ];
    Env = [ "PATH=/bin" "SSL_CERT_FILE=/etc/ssl/certs/ca-bundle.crt" ];
  };
}
